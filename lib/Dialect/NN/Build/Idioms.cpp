#include "Dialect/NN/Build/Idioms.h"

#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/UnaryKind.h"

namespace lathe::nn {
namespace {

/// The scalar `value` in the dtype of `x`.
Value scalarFor(Builder &b, Value x, Term value) {
  return value.value ? value.value : b.scalar(dtypeOf(x), value.number);
}

/// A vector with `width` entries for each axis of `x`: `entries` at `axis`, else `others`.
Value perAxis(Builder &b, Value x, int64_t axis, ArrayRef<Size> entries, int64_t others) {
  SmallVector<Size> parts(rankOf(x) * entries.size(), others);
  llvm::copy(entries, parts.begin() + resolveAxis(axis, rankOf(x)) * entries.size());
  return sizes(b, parts);
}

} // namespace

Value sizes(Builder &b, ArrayRef<Size> parts) {
  Values pieces;
  Shape known;
  for (const Size &part : parts) {
    const Value ints = part.value ? b.asInts(part.value) : Value();
    if (const std::optional<Shape> numbers = ints ? constantInts(ints) : Shape{part.number}) {
      known.append(*numbers);
      continue;
    }
    if (!known.empty())
      pieces.push_back(b.ints(std::exchange(known, {})));
    pieces.push_back(flatten(b, ints));
  }
  if (!known.empty() || pieces.empty())
    pieces.push_back(b.ints(known));
  return b.concat(pieces, 0);
}

Value sizesOf(Builder &b, Value x, int64_t first, std::optional<int64_t> last) {
  return b.dims(x, iota(first, last.value_or(rankOf(x))));
}

Value countOf(Builder &b, Value x) { return b.dim(flatten(b, x), 0); }

Value flatten(Builder &b, Value x) {
  if (!hasRank(x))
    return b.reshape(x, b.ints(-1));
  return b.mergeAxes(x, rankOf(x));
}

Value withRank(Builder &b, Value x, int64_t rank) {
  while (rankOf(x) < rank)
    x = b.expandDims(x, 0);
  return x;
}

Value withTrailingAxes(Builder &b, Value x, int64_t rank) {
  while (rankOf(x) < rank)
    x = b.expandDims(x, -1);
  return x;
}

Value countTo(Builder &b, Value count) {
  return b.make<RangeOp>(b.scalar(dtypeOf(count), 0), count, b.scalar(dtypeOf(count), 1));
}

Value positionsAlong(Builder &b, Value x, int64_t axis) {
  return withTrailingAxes(b, countTo(b, b.dim(x, axis)), rankOf(x) - resolveAxis(axis, rankOf(x)));
}

Value elementOf(Builder &b, Value vector, int64_t i) { return b.gather(vector, b.index(i)); }

Value broadcastSizes(Builder &b, ValueRange shapes) {
  Value longest = b.dim(shapes[0], 0);
  for (const Value shape : shapes.drop_front())
    longest = b.max(longest, b.dim(shape, 0));
  Value result;
  for (const Value shape : shapes) {
    const Value ones = b.fill(sizes(b, {b.sub(longest, b.dim(shape, 0))}), dtypeOf(shape), 1);
    const Value full = dimOf(ones, 0) == 0 ? shape : b.concat({ones, shape}, 0);
    result = result ? b.select(b.equal(full, 1), result, full) : full;
  }
  return result;
}

Value broadcastShapeOf(Builder &b, ValueRange operands) {
  if (!llvm::all_of(operands, hasRank))
    return broadcastSizes(b, llvm::map_to_vector(operands, [&](Value x) { return b.shape(x); }));
  Shape known;
  for (const Value operand : operands)
    known = broadcastShapes(known, shapeOf(operand));
  // Axis by axis, so that shape inference still sees the sizes that are known.
  SmallVector<Size> parts;
  for (auto axis = -static_cast<int64_t>(known.size()); const int64_t size : known) {
    Value found;
    for (const Value x : operands)
      if (size == kDynamic && -axis <= rankOf(x) && dimOf(x, axis) == kDynamic)
        found = found ? b.select(b.equal(found, 1), b.dims(x, axis), found) : b.dims(x, axis);
    parts.push_back(found ? Size(found) : Size(size));
    ++axis;
  }
  return sizes(b, parts);
}

Value sliceAlong(Builder &b, Value x, int64_t axis, Size start, Size size) {
  return b.make<SliceOp>(x, perAxis(b, x, axis, start, 0), perAxis(b, x, axis, size, -1));
}

Value padAlong(Builder &b, Value x, int64_t axis, Size before, Size after, Term value) {
  return b.make<PadOp>(x, b.reshape(perAxis(b, x, axis, {before, after}, 0), {rankOf(x), 2}),
                       scalarFor(b, x, value));
}

Value bitcast(Builder &b, Value x, DType to) {
  return dtypeOf(x) == to ? x : b.make<BitcastOp>(x, to);
}

Value negate(Builder &b, Value x) { return b.unary(Unary::Neg, x); }
Value logicalNot(Builder &b, Value x) { return b.unary(Unary::Not, x); }
Value both(Builder &b, Value first, Value second) { return b.binary(Binary::And, first, second); }
Value either(Builder &b, Value first, Value second) { return b.binary(Binary::Or, first, second); }
Value clamp(Builder &b, Value x, Term low, Term high) { return b.max(b.min(x, high), low); }

Value conjugate(Builder &b, Value x) {
  if (!isComplex(dtypeOf(x)))
    return x;
  return b.binary(Binary::Complex, b.unary(Unary::Real, x),
                  b.unary(Unary::Neg, b.unary(Unary::Imag, x)));
}

Value isFinite(Builder &b, Value x) { return b.less(b.unary(Unary::Abs, x), kInfinity); }

Value isWithin(Builder &b, Value x, Value limit) {
  return both(b, b.binary(Binary::GreaterEqual, x, 0.0), b.less(x, b.cast(limit, dtypeOf(x))));
}

Value flatPositions(Builder &b, Value tuples, Value extents) {
  const int64_t width = dimOf(tuples, -1);
  LATHE_REQUIRE(width != kDynamic, "the length of the index tuples must be known");
  tuples = b.asInts(tuples);
  if (width == 1)
    return b.squeeze(tuples, -1);
  SmallVector<Size> strides(width, 1);
  Value stride = b.index(1);
  for (int64_t i = width - 1; i > 0; --i)
    strides[i - 1] = stride = b.mul(stride, b.asInts(elementOf(b, extents, i)));
  return b.reduce(Reduction::Sum, b.mul(tuples, sizes(b, strides)), -1);
}

Value coordinatesOf(Builder &b, Value positions, Value extents) {
  LATHE_REQUIRE(dimOf(extents, 0) > 0, "the number of axes must be known, and not 0");
  Values coordinates(dimOf(extents, 0), Value());
  for (int64_t axis = dimOf(extents, 0) - 1; axis > 0; --axis) {
    const Value extent = b.max(elementOf(b, extents, axis), 1);
    coordinates[axis] = b.binary(Binary::FloorMod, positions, extent);
    positions = b.binary(Binary::FloorDiv, positions, extent);
  }
  coordinates[0] = positions;
  return b.stack(coordinates, -1);
}

Value invertPermutation(Builder &b, Value order) {
  const Value count = b.dim(order, 0);
  return reduceSegments(b, Reduction::Sum, countTo(b, count), order, count);
}

Value rowIdsOf(Builder &b, Value splits, Value count) {
  // A value's row is the number of rows that end at or before it.
  const Value ends = segmentSizes(b, b.slice(splits, 0, 1, -1), b.add(count, 1));
  return sliceAlong(b, b.make<CumulativeSumOp>(ends, b.index(0), false, false), 0, int64_t{0},
                    count);
}

Value reduceSegments(Builder &b, Reduction kind, Value x, Value ids, Value count) {
  LATHE_REQUIRE(rankOf(ids) <= rankOf(x), "the ids ", specOf(ids), " do not suit ", specOf(x));
  Shape counts(rankOf(x) - rankOf(ids) + 1, 1);
  counts[0] = rankOf(ids);
  return b.make<SegmentReduceOp>(b.mergeAxes(x, counts), flatten(b, b.asInts(ids)),
                                 b.reshape(b.asInts(count), Dims()), kind);
}

Value segmentCount(Builder &b, Value ids) {
  const Value count = b.add(b.reduce(Reduction::Max, flatten(b, b.asInts(ids)), 0), 1);
  return specOf(ids).isStatic() && elementCount(shapeOf(ids)) > 0 ? count : b.max(count, 0.0);
}

Value segmentSizes(Builder &b, Value ids, Value count) {
  return reduceSegments(b, Reduction::Sum, b.fill(b.shape(ids), DType::I32, 1), ids, count);
}

Value scatterIntoZeros(Builder &b, Value tuples, Value updates, Value shape,
                       OutOfRange outOfRange) {
  return b.make<ScatterNdOp>(b.fill(shape, dtypeOf(updates), 0), tuples, updates, outOfRange,
                             b.ops.getStringAttr(kindName(Binary::Add)));
}

} // namespace lathe::nn
