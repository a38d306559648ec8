// Lowerings that several formats share, because their ops take the same operands in the same order.
#pragma once

#include "Dialect/NN/IR/Ops.h"
#include "Import/Node.h"

namespace lathe::nn {

template <Unary Kind>
Values lowerUnary(Builder &b, Node &n) {
  return b.unary(Kind, n[0]);
}

template <Binary Kind>
Values lowerBinary(Builder &b, Node &n) {
  return b.binary(Kind, n[0], n[1]);
}

/// (x, axes), with the flag keep_dims.
template <Reduction Kind>
Values lowerReduction(Builder &b, Node &n) {
  return b.make<ReduceOp>(n[0], b.asInts(n[1]), Kind, n.flag("keep_dims"));
}

/// (x, integers) and (x, integers, integers).
template <typename Op>
Values lowerWithInts(Builder &b, Node &n) {
  return b.make<Op>(n[0], b.asInts(n[1]));
}
template <typename Op>
Values lowerWithTwoInts(Builder &b, Node &n) {
  return b.make<Op>(n[0], b.asInts(n[1]), b.asInts(n[2]));
}

Values lowerAddN(Builder &b, Node &n);
/// (shape, value)
Values lowerFill(Builder &b, Node &n);
/// (x, amounts) or (x, amounts, value)
Values lowerPad(Builder &b, Node &n);
/// (x, order), where a negative axis counts from the end.
Values lowerTranspose(Builder &b, Node &n);
Values lowerRange(Builder &b, Node &n);
/// (condition, x, y), where a vector condition chooses rows.
Values lowerSelectRows(Builder &b, Node &n);
Values lowerSelect(Builder &b, Node &n);
/// (axis, x) and (x, sizes, axis), into as many parts as the op has results.
Values lowerSplit(Builder &b, Node &n);
Values lowerSplitBySizes(Builder &b, Node &n);
/// (x), with the list squeeze_dims; an empty list means every axis of size 1.
Values lowerSqueeze(Builder &b, Node &n);
/// (x, begin, end, strides), with five masks.
Values lowerStridedSlice(Builder &b, Node &n);
/// (x, axis), with the flags exclusive and reverse.
Values lowerCumulativeSum(Builder &b, Node &n);
/// (x, indices) along `axis`, with batch_dims, which may be negative.
Value lowerGather(Builder &b, Node &n, int64_t axis);
/// (x, size), with the flags align_corners and half_pixel_centers.
Value lowerResize(Builder &b, Node &n, Interpolation kind, Value x);
/// Random numbers, by the node's seed and seed2.
Value draw(Builder &b, const Node &n, Value shape, Distribution kind, DType dtype = DType::F32);
/// (logits, count)
Value lowerMultinomial(Builder &b, Node &n, DType dtype);

/// One bool from a condition of one element.
Value asCondition(Builder &b, Value condition);
/// The op that names the variable behind `handle`.
HandleOp variableOf(Value handle);

} // namespace lathe::nn
