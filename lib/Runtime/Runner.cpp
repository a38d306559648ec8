#include "Runtime/Runner.h"

namespace lathe::nn {

Runner::Runner(ClusterCompiler compiler)
    : executor(nullptr, {.keepsWeights = true}), plans(executor, compiler) {}

Plan &Runner::planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments) {
  if (Plan *known = plans.find(function.front(), arguments))
    return *known;
  const std::lock_guard guard(program.lock);
  checkArguments(function, llvm::to_vector(llvm::make_pointee_range(arguments)));
  if (!initialized.contains(&program))
    executor.initialize(program.module());
  initialized.insert(&program);
  return plans.add(program, function.front(), {}, arguments);
}

Inputs Runner::run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                   const RunControl &control) {
  executor.deadline = control.deadline;
  return plans.run(planFor(program, function, arguments), arguments, control);
}

} // namespace lathe::nn
