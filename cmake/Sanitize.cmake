# Fits every target to the flags of the `sanitize` preset, once all are declared.
execute_process(
  COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET runtime PARENT_PATH folder)
set(LATHE_SANITIZER_FOLDER ${folder} CACHE INTERNAL "")

function(lathe_instrument folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    # Both runtimes are shared: Python preloads ASan's, which finds `throw` only in a shared library.
    get_property(options TARGET ${target} PROPERTY LINK_OPTIONS)
    list(REMOVE_ITEM options -static-libstdc++ -static-libgcc)
    # libFuzzer puts the C++ library first, which ASan's shared runtime refuses.
    if(NOT target STREQUAL lathe-fuzz)
      list(APPEND options -shared-libsan -Wl,-rpath,${LATHE_SANITIZER_FOLDER})
    endif()
    set_target_properties(${target} PROPERTIES LINK_OPTIONS "${options}")
    # Kernels branch on data and not on the file's structure, so they only slow a fuzzer down.
    if(target STREQUAL LatheKernels)
      target_compile_options(${target} PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    lathe_instrument(${inner})
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL lathe_instrument ${CMAKE_SOURCE_DIR})
