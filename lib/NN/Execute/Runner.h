#pragma once

#include "NN/Execute/Executor.h"
#include "NN/Execute/Plan.h"
#include "NN/Execute/Program.h"

#include <list>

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
  struct Cached {
    FuncOp function;
    std::vector<Spec> arguments;
    Plan plan;
  };

  Plan &planFor(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments);

  ClusterCompiler compiler;
  /// Holds the variables, and runs the ops that have no task.
  Executor executor;
  llvm::SmallPtrSet<Program *, 2> initialized;
  /// The latest first.
  std::list<Cached> plans;
  Tensor arena;
};

} // namespace lathe::nn
