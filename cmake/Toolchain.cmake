# Builds with what scripts/environments.py put into build/toolchain, and nothing of the system's.
cmake_path(SET prefix NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/toolchain)
set(LATHE_TOOLCHAIN ${prefix})
list(APPEND CMAKE_PREFIX_PATH ${prefix})
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_C_COMPILER ${prefix}/bin/clang-22)
  set(CMAKE_CXX_COMPILER ${prefix}/bin/clang++-22)
endif()

# The system's libstdc++ is shared with the rest of the process. What an old one lacks is linked in.
set(runtime "-nostdlib++ \"${prefix}/oldest/lib/libstdc++.so.6\" -l:libstdc++.a")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${runtime})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${runtime})
