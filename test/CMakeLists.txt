find_package(GTest REQUIRED)
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS *Test.cpp)
add_executable(lathe-unit-tests ${unit_tests})
target_link_libraries(lathe-unit-tests PRIVATE LatheKernels GTest::gtest_main)

add_executable(lathe-faulty Driver/lathe-faulty.cpp)
target_link_libraries(lathe-faulty PRIVATE LatheCommands)
target_precompile_headers(lathe-faulty REUSE_FROM LatheNN)

# Only so that clang-tidy learns how to read it: a test builds it against the installed package.
add_library(LatheConsumer OBJECT EXCLUDE_FROM_ALL API/consumer/main.cpp API/consumer/gradients.cpp)
target_link_libraries(LatheConsumer PRIVATE LatheShared)
