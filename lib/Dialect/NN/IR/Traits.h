// What an op says of itself in its declaration. Passes ask these, so a new op is seen by all of
// them.
#pragma once

#include "mlir/IR/Operation.h"

namespace lathe::nn {

/// Where the elements of the results come from.
enum class Role : uint8_t {
  /// The first operand's, in the same order.
  Reshapes,
  /// The first operand's, each once.
  Permutes,
  /// Each is a copy of one in the data, or 0.
  Moves,
  /// Each is an element that its value selects, or its position, or a size.
  Chooses,
  /// Sums of products of an input and weights.
  Contracts,
  Computes
};

/// Which operands hold data, and not axes, indices or conditions.
enum class DataOperands : uint8_t {
  First,
  FirstTwo,
  FirstAndThird,
  AllButFirst,
  All,
  FloatsLikeFirst
};

/// How the axes of the results follow from those of the operands.
enum class AxisMap : uint8_t {
  /// Each element from those in its place, after broadcasting.
  Elementwise,
  /// It has the first operand's sizes.
  SameSizes,
  /// Each axis is cut, padded or repeated apart from the others.
  AxisByAxis,
  /// The first axis is the first operand's.
  SameBatch,
  Other
};

struct OpTraits {
  Role role;
  DataOperands data;
  AxisMap axes;
};

// These take any op, and null.
bool onlyReshapes(mlir::Operation *op);
/// Reshapes and transposes.
bool onlyPermutes(mlir::Operation *op);
/// Those, and the ops that copy elements.
bool onlyMovesData(mlir::Operation *op);
/// Those, and the ops that choose among elements.
bool onlyMovesElements(mlir::Operation *op);
bool isContraction(mlir::Operation *op);
AxisMap axisMapOf(mlir::Operation *op);
llvm::SmallVector<unsigned, 3> dataOperandsOf(mlir::Operation *op);

} // namespace lathe::nn
