# An outside project, which test_package.py builds against the installed package.
cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C CXX)
find_package(Tensorlathe 0.1 REQUIRED)

add_executable(in_cpp main.cpp)
add_executable(in_c main.c)
add_executable(gradients gradients.cpp)
target_link_libraries(gradients PRIVATE Tensorlathe::lathe)
target_link_libraries(in_cpp PRIVATE Tensorlathe::lathe)
target_link_libraries(in_c PRIVATE Tensorlathe::lathe)
