#pragma once

#include "Dialect/NN/IR/Dialect.h"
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
  /// `module` is null if initialize() will be called instead.
  explicit Executor(ModuleOp module, ExecutorOptions options = {});
  ~Executor() override;

  /// The initializer runs before the first call. Throws, naming the layer, on a fault.
  Tensors run(FuncOp function, Inputs arguments);
  /// Runs a module's initializer. Variables that have a value keep it.
  void initialize(ModuleOp module);
  /// Runs one op. `operands` goes on with the tensors of `outer`, the values that its regions take
  /// from outside.
  Tensors runOp(Operation *op, Inputs operands, ArrayRef<Value> outer);
  /// A variable; no tensor before it has a value.
  Tensor &state(StringRef name) override { return states[name]; }

  /// Past it, loops throw Timeout.
  std::optional<std::chrono::steady_clock::time_point> deadline;

private:
  struct Plan;
  struct Step;

  void enter(FuncOp function);
  Tensors apply(Operation *op, Inputs operands);
  Tensors runFunction(FuncOp function, Inputs arguments);
  void runStep(const Step &step);
  Tensor read(Value value, unsigned slot);

  Tensors runRegion(mlir::Region &region, Inputs arguments) override;
  std::mt19937_64 &generator(Operation *op, uint64_t seed) override;

  ExecutorOptions options;
  FuncOp pendingInitializer;
  llvm::DenseMap<Operation *, std::unique_ptr<Plan>> plans;
  Plan *plan = nullptr;
  int depth = 0;
  llvm::StringMap<Tensor> states;
  std::map<Operation *, std::mt19937_64> generators;
};

/// Throws, naming the input, unless the arguments suit the function.
void checkArguments(FuncOp function, Inputs arguments);

} // namespace lathe::nn
