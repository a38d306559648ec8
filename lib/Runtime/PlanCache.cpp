#include "Runtime/PlanCache.h"

#include "Runtime/Planner.h"

namespace lathe::nn {

Plan *PlanCache::find(mlir::Block &block, ArrayRef<const Tensor *> arguments,
                      ArrayRef<size_t> inPlace) {
  for (auto cached = plans.begin(); cached != plans.end(); ++cached) {
    if (cached->block == &block && ArrayRef(cached->inPlace) == inPlace &&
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
                     ArrayRef<const Tensor *> arguments, ArrayRef<size_t> inPlace) {
  constexpr size_t kMostPlans = 32;
  // Steps point into their plan, so it is made in its place.
  std::list<Cached> made(1);
  made.front().block = &block;
  made.front().inPlace = inPlace;
  for (const Tensor *argument : arguments)
    made.front().arguments.push_back(argument->spec());
  Planner(program, executor, compiler, made.front().plan)
      .planWhole(block, outer, made.front().arguments, inPlace);
  plans.splice(plans.begin(), made);
  if (plans.size() > kMostPlans)
    plans.pop_back();
  return plans.front().plan;
}

const char *PlanCache::memoryOf(const Plan::Resident &variable) {
  Tensor &value = executor.state(variable.variable);
  LATHE_REQUIRE(value.dtype() == variable.spec.dtype && value.shape() == variable.spec.dims(),
                "the variable ", quote(variable.variable), " holds ", value.spec(), ", not ",
                variable.spec);
  // One share is the variable's, one is the copy's, and one is that of the question.
  if (Tensor &own = writable[variable.variable];
      variable.isWritten &&
      (own.data<char>() != value.data<char>() || own.bytes().owner.use_count() > 3))
    value = own = detached(value);
  return value.data<char>();
}

Inputs PlanCache::run(Plan &plan, ArrayRef<const Tensor *> arguments, const RunControl &control) {
  if (!arena || arena.size() < plan.arenaBytes) {
    arena = {};
    arena = Tensor(DType::U8, static_cast<int64_t>(plan.arenaBytes));
  }
  for (const Plan::Resident &resident : plan.residents)
    plan.settle(resident, resident.variable.empty() ? arguments[resident.input]->data<char>()
                                                    : memoryOf(resident));
  if (!plan.run(arena.mutableData<char>(), arguments, control))
    throw Timeout("the run passed its deadline");
  return plan.results;
}

} // namespace lathe::nn
