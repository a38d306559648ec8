find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # The first line speeds a cold build: no run of the preprocessor, and fewer page faults.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_INODECACHE=1 GLIBC_TUNABLES=glibc.malloc.hugetlb=1
    CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

add_compile_options(-fPIC -ffunction-sections -fdata-sections -Wall -Wextra
  -Wno-unused-parameter -Wno-missing-field-initializers -Wno-sign-compare
  "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(-Wl,--gc-sections -static-libstdc++ -static-libgcc)
include_directories(${PROJECT_SOURCE_DIR}/lib)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/lib ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

# One library, Lathe<name>, from every source under lib/<folder> but those of the libraries inside it.
# `name` is the folder's last part. Configuring fails if a file includes from a library of ours that
# it does not use, directly or through another.
#   USES: the names of those libraries.  LINKS: outside libraries.  WITHOUT: the folders inside it.
function(lathe_library folder)
  cmake_parse_arguments(arg "" "" "USES;LINKS;GENERATED;WITHOUT" ${ARGN})
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
    ${folder}/*.h ${folder}/*.cpp)
  foreach(inner IN LISTS arg_WITHOUT)
    list(FILTER files EXCLUDE REGEX "^${folder}/${inner}/")
  endforeach()
  list(TRANSFORM arg_USES PREPEND Lathe)
  set(visible ${files})
  foreach(used IN LISTS arg_USES)
    get_target_property(more ${used} LATHE_VISIBLE)
    list(APPEND visible ${more})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  list(FILTER visible INCLUDE REGEX "\\.h$")
  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[A-Z][A-Za-z0-9/]*\\.h\"")
    list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
    list(REMOVE_ITEM includes ${visible})
    if(includes)
      message(FATAL_ERROR "${file} includes ${includes}, on which its library does not depend")
    endif()
  endforeach()
  list(FILTER files INCLUDE REGEX "\\.cpp$")
  add_library(Lathe${name} STATIC ${files} ${arg_GENERATED})
  set_target_properties(Lathe${name} PROPERTIES LATHE_VISIBLE "${visible}")
  target_link_libraries(Lathe${name} PUBLIC ${arg_USES} ${arg_LINKS})
endfunction()

# Runs mlir-tblgen on lib/<source> and appends the generated file to the list `outputs`.
function(lathe_tablegen outputs source output)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${output})
  cmake_path(GET generated PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${generated}
    COMMAND ${MLIR_TBLGEN} ${ARGN} -I ${MLIR_INCLUDE_DIRS} -I ${CMAKE_CURRENT_SOURCE_DIR}
      ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed -o ${generated} -d ${generated}.d
    DEPENDS ${source} DEPFILE ${generated}.d)
  set(${outputs} ${${outputs}} ${generated} PARENT_SCOPE)
endfunction()

# Runs protoc on lib/<stem>.proto, and sets `output` to the generated source.
function(lathe_protoc output stem)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem})
  cmake_path(GET generated PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${generated}.pb.cc ${generated}.pb.h ${generated}.descriptors
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
      --descriptor_set_out=${generated}.descriptors ${stem}.proto
    DEPENDS ${stem}.proto)
  set(${output} ${generated}.pb.cc PARENT_SCOPE)
endfunction()

function(lathe_flatc output stem)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}_generated.h)
  cmake_path(GET generated PARENT_PATH folder)
  add_custom_command(OUTPUT ${generated}
    COMMAND ${FLATC} --cpp --scoped-enums -o ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${stem}.fbs
    DEPENDS ${stem}.fbs)
  set(${output} ${generated} PARENT_SCOPE)
endfunction()
