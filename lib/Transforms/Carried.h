// The values that an nn.if or an nn.while carries. A change to them replaces the op, and returns
// the new one.
#pragma once

#include "Dialect/NN/IR/CoreOps.h"
#include "llvm/ADT/BitVector.h"

namespace lathe::nn {

/// The regions that yield the op's results: both of a branch, and the body of a loop.
MutableArrayRef<mlir::Region> yieldingRegions(Operation *op);
Value yielded(mlir::Region &region, unsigned position);
/// Whether `value` is made outside the regions of `op`.
bool isOutside(Value value, Operation *op);
/// What each iteration adds to a loop value, if that is an int32 constant.
std::optional<double> stepOf(WhileOp loop, unsigned position);

/// Adds a last result of `type`. Until changed, each path passes `initial` on.
Operation *addCarried(Operation *op, Value initial, Type type);
/// Nothing but the regions' own dead ops may use what is dropped.
Operation *dropCarried(Operation *op, const llvm::BitVector &dropped);

} // namespace lathe::nn
