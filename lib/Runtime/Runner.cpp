#include "Runtime/Runner.h"

#include "Runtime/Planner.h"

namespace lathe::nn {

Runner::Runner(ClusterCompiler compiler)
    : executor(nullptr, {.keepsWeights = true}), plans(executor, compiler) {}

Plan &Runner::planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments) {
  if (Plan *known = plans.find(function.front(), arguments, inPlace))
    return *known;
  const std::lock_guard guard(program.lock);
  checkArguments(function, llvm::to_vector(llvm::make_pointee_range(arguments)));
  if (!initialized.contains(&program))
    executor.initialize(program.module());
  initialized.insert(&program);
  return plans.add(program, function.front(), {}, arguments, inPlace);
}

void Runner::findInPlace(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                         ArrayRef<const Tensor *> outputs) {
  inPlace.clear();
  if (outputs.empty())
    return;
  if (!updates.contains(function)) {
    const std::lock_guard guard(program.lock);
    updates[function] = updatedArguments(function.front());
  }
  for (const auto &[argument, result] : updates[function]) {
    const StringRef memory = arguments[argument]->raw();
    auto overlaps = [&](const Tensor *other) {
      return *other && other->raw().begin() < memory.end() && memory.begin() < other->raw().end();
    };
    if (const Tensor &output = *outputs[result];
        output && output.data<char>() == memory.data() &&
        output.dtype() == arguments[argument]->dtype() &&
        output.shape() == arguments[argument]->shape() &&
        llvm::count_if(arguments, overlaps) + llvm::count_if(outputs, overlaps) == 2)
      inPlace.push_back(argument);
  }
}

Inputs Runner::run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                   const RunControl &control, ArrayRef<const Tensor *> outputs) {
  findInPlace(program, function, arguments, outputs);
  executor.deadline = control.deadline;
  return plans.run(planFor(program, function, arguments), arguments, control);
}

} // namespace lathe::nn
