#include "NN/Execute/Runner.h"

#include "NN/Execute/Planner.h"

namespace lathe::nn {

Runner::Runner(ClusterCompiler compiler)
    : compiler(compiler), executor(nullptr, {.keepsWeights = true}) {}

Plan &Runner::planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments) {
  constexpr size_t kMostPlans = 32;
  for (auto cached = plans.begin(); cached != plans.end(); ++cached) {
    if (cached->function == function &&
        llvm::equal(cached->arguments, arguments, [](const Spec &spec, const Tensor *tensor) {
          return spec.dtype == tensor->dtype() && *spec.shape == tensor->shape();
        })) {
      plans.splice(plans.begin(), plans, cached);
      return cached->plan;
    }
  }
  const std::lock_guard guard(program.lock);
  checkArguments(function, llvm::to_vector(llvm::make_pointee_range(arguments)));
  if (!initialized.contains(&program))
    executor.initialize(program.module());
  initialized.insert(&program);
  // Steps point into their plan, so it is made in its place.
  std::list<Cached> made(1);
  made.front().function = function;
  for (const Tensor *argument : arguments)
    made.front().arguments.push_back(argument->spec());
  Planner(program, executor, compiler, made.front().plan)
      .planFunction(function, made.front().arguments);
  plans.splice(plans.begin(), made);
  if (plans.size() > kMostPlans)
    plans.pop_back();
  return plans.front().plan;
}

Inputs Runner::run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                   const RunControl &control) {
  executor.deadline = control.deadline;
  Plan &plan = planFor(program, function, arguments);
  if (!arena || arena.size() < plan.arenaBytes) {
    arena = {};
    arena = Tensor(DType::U8, static_cast<int64_t>(plan.arenaBytes));
  }
  if (!plan.run(arena.mutableData<char>(), arguments, control))
    throw Timeout("the run passed its deadline");
  return plan.results;
}

} // namespace lathe::nn
