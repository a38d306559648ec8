// TF1 spells control flow as dataflow: Switch and Merge for a branch; Enter, LoopCond,
// NextIteration and Exit besides for a loop. Its variables are references that any op may read.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tf {

/// The edges of a graph that are no operands.
struct ExtraEdges {
  /// The ops that must run before each op.
  llvm::DenseMap<Operation *, SmallVector<Operation *, 1>> controls;
  /// The NextIteration that feeds each Merge of a loop.
  llvm::DenseMap<Operation *, Operation *> backEdges;
};

/// Whether `op` is one of those six, or just the one called `kind`.
bool isDataflow(Operation *op, StringRef kind = "");

/// Rewrites a function, whose ops are in dependency order, with tf.IfRegion and tf.WhileRegion, and
/// makes each read of a reference variable an op.
void structureDataflow(FuncOp function, const ExtraEdges &edges);

} // namespace lathe::tf
