#include "Runtime/PlanCache.h"

#include "Runtime/Planner.h"

namespace lathe::nn {

Plan *PlanCache::find(mlir::Block &block, ArrayRef<const Tensor *> arguments) {
  for (auto cached = plans.begin(); cached != plans.end(); ++cached) {
    if (cached->block == &block &&
        llvm::equal(cached->arguments, arguments, [](const Spec &spec, const Tensor *tensor) {
          return spec.dtype == tensor->dtype() && *spec.shape == tensor->shape();
        })) {
      plans.splice(plans.begin(), plans, cached);
      return &cached->plan;
    }
  }
  return nullptr;
}

Plan &PlanCache::add(Program &program, mlir::Block &block, ArrayRef<Value> outer,
                     ArrayRef<const Tensor *> arguments) {
  constexpr size_t kMostPlans = 32;
  // Steps point into their plan, so it is made in its place.
  std::list<Cached> made(1);
  made.front().block = &block;
  for (const Tensor *argument : arguments)
    made.front().arguments.push_back(argument->spec());
  Planner(program, executor, compiler, made.front().plan)
      .planWhole(block, outer, made.front().arguments);
  plans.splice(plans.begin(), made);
  if (plans.size() > kMostPlans)
    plans.pop_back();
  return plans.front().plan;
}

Inputs PlanCache::run(Plan &plan, ArrayRef<const Tensor *> arguments, const RunControl &control) {
  if (!arena || arena.size() < plan.arenaBytes) {
    arena = {};
    arena = Tensor(DType::U8, static_cast<int64_t>(plan.arenaBytes));
  }
  if (!plan.run(arena.mutableData<char>(), arguments, control))
    throw Timeout("the run passed its deadline");
  return plan.results;
}

} // namespace lathe::nn
