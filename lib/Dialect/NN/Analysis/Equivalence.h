#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Whether two signatures have the same ports and the same ops.
inline bool doTheSame(FuncOp first, FuncOp second) {
  return first.getArgAttrsAttr() == second.getArgAttrsAttr() &&
         first.getResAttrsAttr() == second.getResAttrsAttr() &&
         mlir::OperationEquivalence::isRegionEquivalentTo(
             &first.getBody(), &second.getBody(), mlir::OperationEquivalence::IgnoreLocations);
}

} // namespace lathe::nn
