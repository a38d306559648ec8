#pragma once

#include "Interpreter/Executor.h"
#include "Runtime/Plan.h"
#include "Runtime/Program.h"

#include <list>

namespace lathe::nn {

/// The latest plans, each for a block and the shapes of its arguments, and the arena that they
/// share.
class PlanCache {
public:
  /// `executor` runs the ops that have no task. `compiler` may be null.
  PlanCache(Executor &executor, ClusterCompiler compiler)
      : executor(executor), compiler(compiler) {}

  /// Null if there is none for these shapes. The plan updates the arguments `inPlace` where they
  /// are.
  Plan *find(mlir::Block &block, ArrayRef<const Tensor *> arguments, ArrayRef<size_t> inPlace = {});
  /// `arguments` goes on with the tensors of `outer`, the values that the block takes from outside.
  /// The caller holds the program's lock.
  Plan &add(Program &program, mlir::Block &block, ArrayRef<Value> outer,
            ArrayRef<const Tensor *> arguments, ArrayRef<size_t> inPlace = {});
  /// The results are valid until the next run. Throws Timeout past the deadline.
  Inputs run(Plan &plan, ArrayRef<const Tensor *> arguments, const RunControl &control);

private:
  struct Cached {
    mlir::Block *block = nullptr;
    std::vector<Spec> arguments;
    std::vector<size_t> inPlace;
    Plan plan;
  };

  const char *memoryOf(const Plan::Resident &variable);

  Executor &executor;
  ClusterCompiler compiler;
  /// The latest first.
  std::list<Cached> plans;
  Tensor arena;
  /// The copies of variables that were made to be written in place.
  llvm::StringMap<Tensor> writable;
};

} // namespace lathe::nn
