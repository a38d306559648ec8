#include "NN/Execute/Runner.h"

#include "NN/IR/CoreOps.h"

namespace lathe::nn {

using Clock = std::chrono::steady_clock;

bool Program::hasVariables() const {
  return module()
      .walk([](ReadVariableOp) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

Tensor detached(const Tensor &tensor) {
  if (tensor.dtype() != DType::String)
    return Tensor::over(tensor.dtype(), tensor.shape(), {tensor.raw()});
  const auto strings = tensor.values<std::string_view>();
  return Tensor::ofStrings(tensor.shape(), {strings.begin(), strings.end()});
}

struct Runner::State {
  std::map<Program *, Executor> executors;
  Tensors results;
  RunControl control;
  Clock::time_point start, last;
};

Runner::Runner(ClusterCompiler) : state(std::make_unique<State>()) {}
Runner::~Runner() = default;

Inputs Runner::run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                   const RunControl &control) {
  const std::lock_guard guard(program.lock);
  LATHE_REQUIRE(!program.hasVariables() ||
                    state->executors.size() == state->executors.count(&program),
                "a model with variables cannot be cut at layers");
  state->control = control;
  state->start = state->last = Clock::now();
  auto after = [s = state.get()](Operation *op, Inputs) {
    const Clock::time_point now = Clock::now();
    if (s->control.deadline && now > *s->control.deadline)
      throw Timeout("the run passed its deadline");
    if (s->control.events)
      s->control.events->push_back(
          {layerOf(op).str(), describe(op), s->last - s->start, now - s->last});
    s->last = now;
  };
  Executor &executor = state->executors
                           .try_emplace(&program, program.module(),
                                        ExecutorOptions{.keepsWeights = true, .after = after})
                           .first->second;
  return state->results = executor.run(
             function, llvm::map_to_vector(arguments, [](auto *x) { return detached(*x); }));
}

} // namespace lathe::nn
