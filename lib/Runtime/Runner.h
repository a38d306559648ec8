#pragma once

#include "Runtime/PlanCache.h"

namespace lathe::nn {

/// Runs functions many times, by a plan for each set of input shapes, and holds their variables.
class Runner {
public:
  /// `compiler` may be null.
  explicit Runner(ClusterCompiler compiler);

  /// The results are valid until the next run. Throws Timeout past the deadline. `outputs` are
  /// where the caller will copy them: an argument that is only updated into its own memory is not
  /// copied.
  Inputs run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
             const RunControl &control, ArrayRef<const Tensor *> outputs = {});

private:
  Plan &planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments);
  void findInPlace(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
                   ArrayRef<const Tensor *> outputs);

  /// Holds the variables, and runs the ops that have no task.
  Executor executor;
  llvm::SmallPtrSet<Program *, 2> initialized;
  PlanCache plans;
  /// For each function, the pairs of an argument and the result that is its update.
  llvm::DenseMap<Operation *, std::vector<std::pair<size_t, size_t>>> updates;
  std::vector<size_t> inPlace;
};

} // namespace lathe::nn
