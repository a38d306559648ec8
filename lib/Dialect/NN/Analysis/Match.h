// Questions that rewrites ask of the graph.
#pragma once

#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {

/// The operand, if `value` is that function of one.
Value matchUnary(Value value, Unary kind);
/// The op, if `value` comes from one of that kind without an activation.
BinaryOp matchBinary(Value value, Binary kind);
/// The defining op, if it is an Op and `value` has no other user.
template <typename Op>
Op matchSole(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<Op>() : nullptr;
}

/// Whether the elements are floats, as opposed to integers or quantized numbers.
bool isRealFloat(Value value);
/// The number in a constant of one element.
std::optional<double> scalarValue(Value value);
/// Whether `a` is `b` but for the rounding of a float32 constant.
bool nearly(double a, double b);
/// Whether a constant factor or offset is moderate enough to be applied at another place.
bool mayRegroup(double constant, bool isFactor);
/// Whether broadcasting `other` against `x` is sure to leave the shape of `x`.
bool broadcastsInto(Value other, Value x);
/// Whether moving the elements of the result is as easy for a target as moving the operands'.
bool keepsMovableDType(Operation *op);
/// Whether the two are known to have the same sizes, given that they have as many elements.
bool sameShapeIfSameSize(Value a, Value b);
/// `x` with the shape of `like`, or null if that has too many dynamic sizes.
Value reshapeLike(Builder &b, Value x, Value like);
bool canReshapeLike(Value like);

/// Replaces `users`, in order, with the equal parts of `whole`; but for `op`, whose part it
/// returns.
Value splitInstead(Builder &b, Operation *op, ArrayRef<Operation *> users, Value whole,
                   int64_t axis);

/// scale * base + offset, with scalar constants.
struct Affine {
  /// Looks through every such step that `value` ends with.
  explicit Affine(Value value);

  Value base;
  double scale = 1;
  double offset = 0;
};

/// A product of floats as a scalar coefficient and the other factors. A factor that something
/// else uses too is not taken apart.
struct Product {
  explicit Product(Value value);

  double coefficient = 1;
  SmallVector<Value, 3> factors;
};

} // namespace lathe::nn
