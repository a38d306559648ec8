// Small graphs that many lowerings and decompositions need. All take dynamic sizes.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// One entry, or a run of entries, of a vector of sizes: a number, or integers in the graph.
struct Size {
  Size(Value value) : value(value) {}
  Size(mlir::TypedValue<mlir::TensorType> value) : value(value) {}
  Size(int64_t number) : number(number) {}

  Value value;
  int64_t number = 0;
};

/// The int32 vector of all `parts`.
Value sizes(Builder &b, ArrayRef<Size> parts);
/// The sizes of the axes from `first` up to `last`; by default to the end.
Value sizesOf(Builder &b, Value x, int64_t first, std::optional<int64_t> last = {});
/// The number of elements, as a scalar.
Value countOf(Builder &b, Value x);
Value flatten(Builder &b, Value x);
/// `x` with leading axes of size 1 added until it has `rank`.
Value withRank(Builder &b, Value x, int64_t rank);
/// `x` with axes of size 1 added at the end until it has `rank`.
Value withTrailingAxes(Builder &b, Value x, int64_t rank);
/// 0, 1, ... count - 1, in the dtype of the scalar `count`.
Value countTo(Builder &b, Value count);
/// Each position along `axis` of `x`, shaped to broadcast against `x`.
Value positionsAlong(Builder &b, Value x, int64_t axis);
/// Element `i` of a vector.
Value elementOf(Builder &b, Value vector, int64_t i);

/// The shape that tensors of the given shapes broadcast to.
Value broadcastSizes(Builder &b, ValueRange shapes);
Value broadcastShapeOf(Builder &b, ValueRange operands);

/// A size of -1 reaches to the end.
Value sliceAlong(Builder &b, Value x, int64_t axis, Size start, Size size);
Value padAlong(Builder &b, Value x, int64_t axis, Size before, Size after, Term value = 0.0);

Value bitcast(Builder &b, Value x, DType to);
Value negate(Builder &b, Value x);
Value logicalNot(Builder &b, Value x);
Value both(Builder &b, Value first, Value second);
Value either(Builder &b, Value first, Value second);
Value clamp(Builder &b, Value x, Term low, Term high);
Value conjugate(Builder &b, Value x);
Value isFinite(Builder &b, Value x);
/// Whether 0 <= x < limit.
Value isWithin(Builder &b, Value x, Value limit);

/// The row-major position among `extents` of each index tuple, along the last axis of `tuples`.
Value flatPositions(Builder &b, Value tuples, Value extents);
/// The inverse: index tuples along a new last axis, in the dtype that both operands have.
Value coordinatesOf(Builder &b, Value positions, Value extents);
/// As int32.
Value invertPermutation(Builder &b, Value order);
/// The row of each of `count` values, where row i is from splits[i] up to splits[i + 1].
Value rowIdsOf(Builder &b, Value splits, Value count);
/// A segment_reduce whose `ids`, of any integer dtype, cover any number of leading axes of `x`.
Value reduceSegments(Builder &b, Reduction kind, Value x, Value ids, Value count);
/// One more than the largest id, and 0 if there are none.
Value segmentCount(Builder &b, Value ids);
/// How many ids name each segment, as int32.
Value segmentSizes(Builder &b, Value ids, Value count);
/// Zeros of `shape`, with each update added where its index tuple says.
Value scatterIntoZeros(Builder &b, Value tuples, Value updates, Value shape,
                       OutOfRange outOfRange = OutOfRange::Error);

} // namespace lathe::nn
