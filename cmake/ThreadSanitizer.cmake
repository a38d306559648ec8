# Instruments the code that runs on several threads at once. Readers, rewrites and planners run alone
# or under a lock, and would take far longer to build.
file(GLOB_RECURSE concurrent lib/Support/*.cpp lib/Tensor/*.cpp lib/Kernels/*.cpp lib/Runtime/Jit/*.cpp)
foreach(name API/Bridge API/Model API/Session API/Tensor Interpreter/Executor Runtime/Plan
    Runtime/PlanControl Runtime/Program Runtime/Runner Dialect/NN/IR/Computation)
  list(APPEND concurrent ${PROJECT_SOURCE_DIR}/lib/${name}.cpp)
endforeach()
# Optimized, so that no call reaches another file's plain copy of an inline function.
set_source_files_properties(${concurrent} DIRECTORY lib PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE ${concurrent} DIRECTORY lib APPEND PROPERTY COMPILE_OPTIONS -O1 -fsanitize=thread)
target_compile_options(lathe-api-tests PRIVATE -O1 -fsanitize=thread)
target_link_options(lathe-api-tests PRIVATE -fsanitize=thread)
# One instruction set shows the same races as five, and instrumented tiles are slow to optimize.
file(GLOB vector_kernels lib/Kernels/Vector/*.cpp)
set_property(SOURCE ${vector_kernels} DIRECTORY lib APPEND PROPERTY COMPILE_OPTIONS
  -O0 -DHWY_COMPILE_ONLY_STATIC)
