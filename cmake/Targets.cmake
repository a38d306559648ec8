find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()

add_compile_options(-fPIC -ffunction-sections -fdata-sections -Wall -Wextra
  -Wno-unused-parameter -Wno-missing-field-initializers -Wno-sign-compare
  "SHELL:-Xclang -fno-pch-timestamp")
add_link_options(-Wl,--gc-sections -static-libstdc++ -static-libgcc)
include_directories(${PROJECT_SOURCE_DIR}/lib)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/lib ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})

# Fails the configuration if a file under `folder` includes one of ours outside `allowed`.
function(lathe_check_includes folder allowed)
  file(GLOB_RECURSE files ${folder}/*.h ${folder}/*.cpp)
  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[A-Z][A-Za-z]*/")
    list(TRANSFORM includes REPLACE "^#include \"([A-Za-z]*)/.*" "\\1")
    list(REMOVE_ITEM includes ${allowed})
    if(includes)
      message(FATAL_ERROR "${file} includes from ${includes}, on which its library does not depend")
    endif()
  endforeach()
endfunction()

# One library, Lathe<name>, from every source under lib/<name>.
#   USES: the folders of ours that it may include.  LINKS: outside libraries.
function(lathe_library name)
  cmake_parse_arguments(arg "" "" "USES;LINKS;GENERATED" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(Lathe${name} STATIC ${sources} ${arg_GENERATED})
  lathe_check_includes(${CMAKE_CURRENT_SOURCE_DIR}/${name} "${name};${arg_USES}")
  list(TRANSFORM arg_USES PREPEND Lathe)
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
