// How an op does its work on transposed operands.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// For each operand and result, the order by which it is transposed; empty for one that stays. An
/// operand of lower rank first gets leading axes of size 1.
struct AxisChange {
  SmallVector<Shape, 2> operands, results;
};

/// The change that transposes this operand, or this result, by `order`; nothing if there is none.
std::optional<AxisChange> changeForOperand(mlir::OpOperand &operand, Dims order);
std::optional<AxisChange> changeForResult(mlir::OpResult result, Dims order);

/// The op's transposed results, from its transposed `operands`.
Values applyChange(Builder &b, Operation *op, const AxisChange &change, Values operands);

} // namespace lathe::nn
