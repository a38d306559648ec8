#include "Import/Layers/Axes.h"

#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Layers/Math.h"

namespace lathe::nn {
namespace {

/// Up to this length, comparing with every element takes fewer ops than bisecting, and little
/// memory.
constexpr int64_t kShortList = 64;

/// The positions that padding in `mode` reads, from `before` ahead of an axis to `after` past it.
Value paddedPositions(Expr length, Expr before, Expr after, PadMode mode) {
  const Expr positions = upTo(*length.b, length + before + after) - before;
  if (mode == PadMode::Edge)
    return clamp(positions, 0.0, length - 1);
  if (mode == PadMode::Wrap)
    return positions.apply(Binary::FloorMod, length);
  const Expr period = max(length * 2 - 2, 1);
  const Expr phase = positions.apply(Binary::FloorMod, period);
  return min(phase, period - phase);
}

/// Slices and one concat, which delegates take more readily than a gather.
Value repeatEdges(Builder &b, Value x, int64_t axis, int64_t before, int64_t after) {
  Values parts;
  if (before > 0)
    parts.append(before, b.slice(x, axis, 0, 1));
  parts.push_back(x);
  if (after > 0)
    parts.append(after, sliceAlong(b, x, axis, b.sub(b.dim(x, axis), 1), 1));
  return b.concat(parts, axis);
}

Value padOnly(Builder &b, Value x, Value amounts, PadMode mode, Term value) {
  if (uniformValue(amounts) == 0)
    return x;
  const int64_t rank = rankOf(x);
  if (mode == PadMode::Constant)
    return b.make<PadOp>(x, b.reshape(amounts, {rank, 2}),
                         value.value ? value.value : b.scalar(dtypeOf(x), value.number));
  const Shape known = Fact(amounts).ints(2 * rank, "the amounts of padding");
  if (mode == PadMode::Reflect && isStatic(known) &&
      llvm::all_of(iota(0, 2 * rank), [&](int64_t i) {
        return known[i] == 0 || dimOf(x, i / 2) == kDynamic || known[i] < dimOf(x, i / 2);
      }))
    return b.make<MirrorPadOp>(x, b.reshape(amounts, {rank, 2}), Mirror::Reflect);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t before = known[2 * axis];
    const int64_t after = known[2 * axis + 1];
    if (before == 0 && after == 0)
      continue;
    x = mode == PadMode::Edge && isStatic({before, after}) && before <= 2 && after <= 2
            ? repeatEdges(b, x, axis, before, after)
            : b.gather(x,
                       paddedPositions({b, b.dim(x, axis)}, {b, elementOf(b, amounts, 2 * axis)},
                                       {b, elementOf(b, amounts, 2 * axis + 1)}, mode),
                       axis);
  }
  return x;
}

/// `x` cut to the sizes of `like` along every axis but `kept`.
Value cutLike(Builder &b, Value x, Value like, int64_t kept) {
  LATHE_REQUIRE(rankOf(x) == rankOf(like), "the indices ", specOf(like), " do not suit ",
                specOf(x));
  for (int64_t axis = 0; axis < rankOf(x); ++axis)
    if (axis != kept && (dimOf(x, axis) != dimOf(like, axis) || dimOf(x, axis) == kDynamic))
      x = sliceAlong(b, x, axis, int64_t{0}, b.dim(like, axis));
  return x;
}

/// The order of rows [count, width] by their first column, then their second, and so on.
Value orderOfRows(Builder &b, Value rows) {
  LATHE_REQUIRE(dimOf(rows, 1) != kDynamic, "the size of the slices to sort must be known");
  Value order = countTo(b, b.dim(rows, 0));
  for (int64_t column = dimOf(rows, 1); column-- > 0;) {
    const Value keys = b.gather(takeOne(b, rows, 1, b.index(column)), order);
    order = b.gather(order, sortAlong(b, keys, 0, false)[1]);
  }
  return order;
}

} // namespace

Value narrowInts(Builder &b, Value integers) {
  auto widening = integers.getDefiningOp<CastOp>();
  return widening && dtypeOf(widening.getInput()) == DType::I32 && dtypeOf(integers) == DType::I64
             ? Value(widening.getInput())
             : b.asInts(integers);
}

Value narrowBounds(Builder &b, Value integers) {
  const Value narrow = narrowInts(b, integers);
  auto cast = narrow.getDefiningOp<CastOp>();
  const bool mayWrap = cast && cast.getInput() == integers && dtypeOf(integers) == DType::I64;
  return mayWrap ? b.asInts(clamp(b, integers, INT32_MIN, INT32_MAX)) : narrow;
}

Value wrapIndices(Builder &b, Value indices, Value x, int64_t axis) {
  const Expr narrow(b, narrowInts(b, indices));
  if (isConstant(indices) &&
      llvm::all_of(constantValue(indices).toInts(), [](int64_t index) { return index >= 0; }))
    return narrow;
  return (narrow < 0).choose(b.add(narrow, b.dim(x, axis)), narrow);
}

Value rangeOf(Builder &b, Value start, Value limit, Value step) {
  const std::optional<double> known = uniformValue(step);
  SizeAnalysis analysis;
  const std::optional<Formulas> span =
      isInteger(dtypeOf(limit)) ? analysis.elements(b.sub(limit, start)) : std::nullopt;
  if (!known)
    limit = b.select(b.less(step, 0.0), b.min(limit, start), b.max(limit, start));
  else if (*known < 0 || !span || !analysis.isNonNegative(span->front()))
    limit = b.binary(*known < 0 ? Binary::Min : Binary::Max, limit, start);
  return b.make<RangeOp>(start, limit, step);
}

Value sliceRange(Builder &b, Value x, int64_t axis, Size start, Size stop, Size step) {
  axis = resolveAxis(axis, rankOf(x));
  auto entries = [&](Size own, int64_t others) {
    SmallVector<Size> all(rankOf(x), others);
    own.number = std::clamp<int64_t>(own.number, INT32_MIN, INT32_MAX);
    all[axis] = own;
    return sizes(b, all);
  };
  const Values bounds{entries(start, 0), entries(stop, INT32_MAX), entries(step, 1)};
  if (uniformValue(bounds[0]) == 0 && uniformValue(bounds[1]) == INT32_MAX &&
      uniformValue(bounds[2]) == 1)
    return x;
  return b.make<StridedSliceOp>(x, bounds[0], bounds[1], bounds[2]);
}

Value takeOne(Builder &b, Value x, int64_t axis, Value index) {
  return b.squeeze(sliceAlong(b, x, axis, wrapIndices(b, index, x, axis), 1), axis);
}

Value reshapeAxes(Builder &b, Value x, int64_t first, int64_t last, ArrayRef<Size> parts) {
  return b.reshape(x, sizes(b, {sizesOf(b, x, 0, first), sizes(b, parts), sizesOf(b, x, last)}));
}

Value alongAxis(Builder &b, Value vector, int64_t axis, int64_t rank) {
  return withTrailingAxes(b, flatten(b, vector), rank - resolveAxis(axis, rank));
}

Value fitLength(Builder &b, Value x, int64_t axis, int64_t length) {
  if (dimOf(x, axis) < length)
    x = padAlong(b, x, axis, int64_t{0}, length - std::max<int64_t>(0, dimOf(x, axis)));
  return b.slice(x, axis, 0, length);
}

Value framesOf(Builder &b, Value x, int64_t axis, int64_t length, int64_t step) {
  LATHE_REQUIRE(length >= 0 && step > 0,
                "the length and the step of its windows must be known, and positive");
  const auto stride = static_cast<double>(step);
  const Expr count = (Expr(b, b.dim(x, axis)) - static_cast<double>(length) + stride) / stride;
  return b.gather(x, (upTo(b, count) * stride).expand(1) + upTo(b, b.index(length)), axis);
}

Value takeAlong(Builder &b, Value x, Value indices, int64_t axis) {
  axis = resolveAxis(axis, rankOf(x));
  const int64_t last = rankOf(x) - 1;
  const Value rows = b.moveAxis(cutLike(b, x, indices, axis), axis, last);
  return b.moveAxis(b.gather(rows, b.moveAxis(narrowInts(b, indices), axis, last), last, last),
                    last, axis);
}

Value scatterAlong(Builder &b, Value x, Value indices, Value updates, int64_t axis,
                   std::optional<Binary> combine) {
  axis = resolveAxis(axis, rankOf(x));
  updates = rankOf(updates) == 0 ? b.broadcastTo(updates, b.shape(indices))
                                 : cutLike(b, updates, indices, -1);
  Expr positions(b, b.index(0));
  for (int64_t i = 0; i < rankOf(x); ++i)
    positions = positions * positions.with(b.dim(x, i)) +
                positions.with(i == axis ? narrowInts(b, indices) : positionsAlong(b, indices, i));
  return b.reshape(scatterTuples(b, flatten(b, x), b.expandDims(flatten(b, positions), 1),
                                 flatten(b, updates), combine),
                   b.shape(x));
}

Value scatterTuples(Builder &b, Value x, Value tuples, Value updates,
                    std::optional<Binary> combine) {
  return b.make<ScatterNdOp>(x, tuples, updates, OutOfRange::Error,
                             combine ? b.ops.getStringAttr(kindName(*combine)) : nullptr);
}

Value padOrCrop(Builder &b, Value x, Value amounts, PadMode mode, Term value) {
  const int64_t rank = rankOf(x);
  const Shape known = Fact(amounts).ints(2 * rank, "the amounts of padding");
  const Value added = b.max(amounts, 0.0);
  auto crop = [&](Value whole) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (known[2 * axis] >= 0 && known[2 * axis + 1] >= 0)
        continue;
      auto cut = [&](int64_t side) {
        return max(-Expr(b, elementOf(b, amounts, 2 * axis + side)), 0.0);
      };
      whole = sliceAlong(b, whole, axis, cut(0).value, b.sub(b.dim(whole, axis), cut(0) + cut(1)));
    }
    return whole;
  };
  // One side may crop more than there is, and so cut into the other's padding.
  return mode == PadMode::Constant ? crop(padOnly(b, x, added, mode, value))
                                   : padOnly(b, crop(x), added, mode, value);
}

Value triangle(Builder &b, Value x, Value offset, bool isUpper) {
  const Value diagonals = b.sub(positionsAlong(b, x, -1), positionsAlong(b, x, -2));
  return b.select(b.binary(isUpper ? Binary::GreaterEqual : Binary::LessEqual, diagonals,
                           narrowInts(b, offset)),
                  x, 0.0);
}

Values sortAlong(Builder &b, Value x, int64_t axis, bool descends, Value count) {
  const Value rows = b.moveAxis(x, axis, -1);
  Expr keys(b, dtypeOf(x) == DType::Bool ? b.cast(rows, DType::I32) : rows);
  if (isFloat(dtypeOf(x)))
    keys = isNan(keys).choose(kInfinity, keys);
  if (!descends)
    keys = isUnsigned(dtypeOf(x)) ? keys.apply(Unary::Not)
           : isFloat(dtypeOf(x))  ? -keys
                                  : -1 - keys;
  const Value order =
      b.makeSeveral<TopKOp>(2, keys.value, count ? narrowInts(b, count) : b.dim(rows, -1))[1];
  return {b.moveAxis(takeAlong(b, rows, order, -1), -1, axis), b.moveAxis(order, -1, axis)};
}

Value countBefore(Builder &b, Value sorted, Value values, Binary before) {
  const int64_t length = dimOf(sorted, -1);
  const int64_t batchRank = rankOf(sorted) - 1;
  auto precedes = [&](Value entries, Value x) {
    // TensorFlow looks for the first entry above x, and NaN has none.
    return before == Binary::LessEqual && isFloat(dtypeOf(x)) ? logicalNot(b, b.less(x, entries))
                                                              : b.binary(before, entries, x);
  };
  if (length <= kShortList) {
    const Value rows = batchRank == 0 ? sorted : b.expandDims(sorted, 1);
    return b.reduce(Reduction::Sum, b.cast(precedes(rows, b.expandDims(values, -1)), DType::I32),
                    -1);
  }
  Value count = b.fill(b.shape(values), DType::I32, 0);
  for (auto step = static_cast<int64_t>(llvm::bit_floor<uint64_t>(length)); step > 0; step /= 2) {
    const Value probe = b.min(b.add(count, b.index(step - 1)), b.index(length - 1));
    const Value isBefore = precedes(b.gather(sorted, probe, batchRank, batchRank), values);
    count = b.select(isBefore, b.add(probe, 1), count);
  }
  return count;
}

Distinct distinctAlong(Builder &b, Value x, int64_t axis, bool sorts) {
  const Value rows = b.mergeAxes(b.moveAxis(x, axis, 0), {1, rankOf(x) - 1});
  Values found;
  if (rankOf(x) == 1) {
    found = b.makeSeveral<UniqueOp>(2, x);
  } else {
    const Value same = b.reduce(Reduction::All, b.equal(b.expandDims(rows, 1), rows), 2);
    found = b.makeSeveral<UniqueOp>(
        2, b.make<ArgReduceOp>(same, b.index(1), Reduction::Max, DType::I32));
    found[0] = b.gather(x, found[0], axis);
  }
  const Value count = b.dim(found[0], axis);
  Distinct all{found[0], found[1], segmentSizes(b, found[1], count),
               reduceSegments(b, Reduction::Min, countTo(b, b.dim(x, axis)), found[1], count)};
  if (!sorts)
    return all;
  const Value order = orderOfRows(b, b.gather(rows, all.firsts));
  return {b.gather(all.values, order, axis), b.gather(invertPermutation(b, order), all.places),
          b.gather(all.counts, order), b.gather(all.firsts, order)};
}

Value scan(Builder &b, Value x, const Scan &how, function_ref<Value(Value, Value)> combine) {
  const Value length = b.dim(x, how.axis);
  auto shifted = [&](Value y, Value by) {
    const Value zero = b.index(0);
    const Value padded = padAlong(b, y, how.axis, how.isBackward ? zero : by,
                                  how.isBackward ? by : zero, how.identity);
    return sliceAlong(b, padded, how.axis, how.isBackward ? by : zero, length);
  };
  Value y = x;
  if (isConstant(length))
    for (int64_t distance = 1; distance < dimOf(x, how.axis); distance *= 2)
      y = combine(y, shifted(y, b.index(distance)));
  else
    y = b.reshape(b.loop(
                      {y, b.index(1)}, [&](ValueRange v) { return b.less(v[1], length); },
                      [&](ValueRange v) -> Values {
                        return {combine(v[0], shifted(v[0], v[1])), b.mul(v[1], 2)};
                      })[0],
                  b.shape(x));
  // Last, so that an infinite identity meets no arithmetic, which some kernels clamp.
  return how.isExclusive ? shifted(y, b.index(1)) : y;
}

} // namespace lathe::nn
