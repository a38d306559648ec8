cmake_minimum_required(VERSION 3.25)
project(Tensorlathe VERSION 0.1.0 LANGUAGES C CXX)

option(LATHE_JIT "Let sessions compile chains of elementwise ops" ON)
option(LATHE_BUILD_TESTS "Build the unit tests and the tools that only tests use" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(lib)
add_subdirectory(tools)
include(cmake/Package.cmake)
if(LATHE_JIT)
  include(cmake/Jit.cmake)
endif()
if(LATHE_BUILD_TESTS)
  add_subdirectory(test)
endif()
