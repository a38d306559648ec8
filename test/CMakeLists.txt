find_package(GTest REQUIRED)
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *Test.cpp)
list(FILTER unit_tests EXCLUDE REGEX "/API/[A-Za-z]*Test.cpp$")
add_executable(lathe-unit-tests ${unit_tests})
target_link_libraries(lathe-unit-tests PRIVATE LatheKernels GTest::gtest_main)

# Apart from the others, as it sees only the shared library, and counts its allocations.
add_executable(lathe-api-tests API/SessionTest.cpp)
target_link_libraries(lathe-api-tests PRIVATE LatheShared GTest::gtest_main)
target_compile_definitions(lathe-api-tests PRIVATE LATHE_SOURCE="${PROJECT_SOURCE_DIR}")
set_target_properties(lathe-api-tests PROPERTIES LINK_OPTIONS "" BUILD_RPATH_USE_ORIGIN ON)

add_executable(lathe-faulty Pipeline/lathe-faulty.cpp)
target_link_libraries(lathe-faulty PRIVATE LatheCommands)
target_precompile_headers(lathe-faulty REUSE_FROM LatheInterpreter)

# Only so that clang-tidy learns how to read it: a test builds it against the installed package.
add_library(LatheConsumer OBJECT EXCLUDE_FROM_ALL API/consumer/main.cpp API/consumer/gradients.cpp)
target_link_libraries(LatheConsumer PRIVATE LatheShared)

# Other presets only compile it, as it needs libFuzzer's coverage to be of use.
add_library(LatheFuzz OBJECT Fuzz/lathe-fuzz.cpp)
target_link_libraries(LatheFuzz PUBLIC LathePipeline)
target_precompile_headers(LatheFuzz REUSE_FROM LatheInterpreter)
if(LATHE_SANITIZE)
  add_executable(lathe-fuzz)
  target_link_libraries(lathe-fuzz PRIVATE LatheFuzz -fsanitize=fuzzer)
  include(../cmake/Sanitize.cmake)
endif()
