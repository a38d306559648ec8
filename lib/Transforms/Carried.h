// Changes which values an nn.if or an nn.while carries. The op is replaced, and the new one
// returned.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "llvm/ADT/BitVector.h"

namespace lathe::nn {

/// The regions that yield the op's results: both of a branch, and the body of a loop.
MutableArrayRef<mlir::Region> yieldingRegions(Operation *op);
/// Adds a last result of `type`. Until changed, each path passes `initial` on.
Operation *addCarried(Operation *op, Value initial, Type type);
/// Nothing but the regions' own dead ops may use what is dropped.
Operation *dropCarried(Operation *op, const llvm::BitVector &dropped);

} // namespace lathe::nn
