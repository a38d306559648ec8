# Instruments the code that runs on several threads. MLIR's archives are not instrumented, so there
# is little to gain from the readers and rewrites, which would take far longer to build.
file(GLOB_RECURSE concurrent lib/Support/*.cpp lib/Tensor/*.cpp lib/Kernels/*.cpp lib/Jit/*.cpp
  lib/API/*.cpp lib/NN/Execute/*.cpp lib/NN/IR/Computation.cpp lib/NN/IR/Quantiz*.cpp)
# Optimized, so that no call reaches another file's plain copy of an inline function.
set_source_files_properties(${concurrent} DIRECTORY lib PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE ${concurrent} DIRECTORY lib APPEND PROPERTY COMPILE_OPTIONS -O1 -fsanitize=thread)
target_compile_options(lathe-api-tests PRIVATE -O1 -fsanitize=thread)
target_link_options(lathe-api-tests PRIVATE -fsanitize=thread)
# One instruction set shows the same races as five.
file(GLOB vector_kernels lib/Kernels/Vector/*.cpp)
set_property(SOURCE ${vector_kernels} DIRECTORY lib APPEND PROPERTY COMPILE_OPTIONS
  -DHWY_COMPILE_ONLY_STATIC)
