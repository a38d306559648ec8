#pragma once

#include "Runtime/PlanCache.h"

namespace lathe::nn {

/// Runs functions many times, by a plan for each set of input shapes, and holds their variables.
class Runner {
public:
  /// `compiler` may be null.
  explicit Runner(ClusterCompiler compiler);

  /// The results are valid until the next run. Throws Timeout past the deadline.
  Inputs run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
             const RunControl &control);

private:
  Plan &planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments);

  /// Holds the variables, and runs the ops that have no task.
  Executor executor;
  llvm::SmallPtrSet<Program *, 2> initialized;
  PlanCache plans;
};

} // namespace lathe::nn
