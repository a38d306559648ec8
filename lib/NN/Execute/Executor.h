#pragma once

#include "NN/IR/Dialect.h"
#include "llvm/ADT/StringMap.h"

#include <chrono>

namespace lathe::nn {

struct ExecutorOptions {
  /// Keeps every evaluated constant for later runs. Otherwise one outside a loop lives only while
  /// its user runs, so the heap follows the largest tensor.
  bool keepsWeights = false;
  /// Gives each random op the same stream of numbers, whatever graph it is in.
  bool repeatsRandom = false;
  /// How long the loops of one run may go on.
  std::optional<std::chrono::seconds> loopTimeLimit;
  /// Called around each op. `before` may replace its operands.
  std::function<void(Operation *, MutableArrayRef<Tensor>)> before;
  std::function<void(Operation *, Inputs)> after;
};

/// Thrown when loops pass ExecutorOptions::loopTimeLimit.
struct Timeout : Error {
  using Error::Error;
};

/// Runs the functions of an nn module, and holds its variables from run to run.
class Executor : private Runtime {
public:
  explicit Executor(ModuleOp module, ExecutorOptions options = {});
  ~Executor() override;

  /// The initializer runs before the first call. Throws, naming the layer, on a fault.
  Tensors run(FuncOp function, Inputs arguments);

private:
  struct Plan;
  struct Step;

  Tensors runFunction(FuncOp function, Inputs arguments);
  void runStep(const Step &step);
  Tensor read(Value value, unsigned slot);

  Tensors runRegion(mlir::Region &region, Inputs arguments) override;
  Tensor &state(StringRef name) override { return states[name]; }
  std::mt19937_64 &generator(Operation *op, uint64_t seed) override;

  ExecutorOptions options;
  FuncOp pendingInitializer;
  llvm::DenseMap<Operation *, std::unique_ptr<Plan>> plans;
  Plan *plan = nullptr;
  int depth = 0;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  llvm::StringMap<Tensor> states;
  std::map<Operation *, std::mt19937_64> generators;
};

} // namespace lathe::nn
