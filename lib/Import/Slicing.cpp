#include "Import/Slicing.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {
namespace {

constexpr int64_t kFar = INT32_MAX;

/// The specification, unfolded to one entry for each axis of the input.
struct Axes {
  /// The entry that speaks of the axis; 0 if none does.
  Shape entry;
  /// Flags.
  Shape whole, openBegin, openEnd, shrinks;
  Shape shrunkAxes;
  /// Places in the result.
  Shape newAxes;

  Axes(int64_t rank, int64_t entries, const SliceMasks &masks) {
    auto has = [](int64_t mask, int64_t i) { return (mask >> i & 1) != 0; };
    int64_t resultAxis = 0;
    auto takeWhole = [&](int64_t count) {
      for (; count > 0; --count, ++resultAxis)
        add(0, true, true, true, false);
    };
    int64_t named = 0;
    for (int64_t i = 0; i < entries; ++i)
      named += !has(masks.ellipsis | masks.newAxis, i);
    for (int64_t i = 0; i < entries; ++i) {
      if (has(masks.ellipsis, i)) {
        takeWhole(rank - named);
      } else if (has(masks.newAxis, i)) {
        newAxes.push_back(resultAxis++);
      } else if (has(masks.shrink, i)) {
        shrunkAxes.push_back(static_cast<int64_t>(entry.size()));
        add(i, false, false, false, true);
      } else {
        add(i, false, has(masks.begin, i), has(masks.end, i), false);
        ++resultAxis;
      }
    }
    takeWhole(rank - static_cast<int64_t>(entry.size()));
    LATHE_REQUIRE(entry.size() == rank, "the slice has more indices than its input has axes");
  }

  void add(int64_t from, bool isWhole, bool beginIsOpen, bool endIsOpen, bool isShrunk) {
    entry.push_back(from);
    whole.push_back(isWhole);
    openBegin.push_back(beginIsOpen);
    openEnd.push_back(endIsOpen);
    shrinks.push_back(isShrunk);
  }
};

Value sliceAxes(Builder &b, Value x, Value begin, Value end, Value strides, const Axes &axes) {
  const int64_t rank = rankOf(x);
  auto unfold = [&](Value entries) {
    // A bound beyond the axis means its end, and must not wrap around.
    if (auto widened = entries.getDefiningOp<CastOp>();
        dtypeOf(entries) == DType::I64 && !(widened && dtypeOf(widened.getInput()) == DType::I32))
      entries = clamp(b, entries, -kFar, kFar);
    entries = b.asInts(entries);
    return dimOf(entries, 0) == rank && axes.entry == iota(0, rank)
               ? entries
               : b.gather(entries, b.ints(axes.entry));
  };
  auto choose = [&](Dims flags, function_ref<Value()> chosen, Value others) {
    if (!llvm::is_contained(flags, 1))
      return others;
    return b.select(b.constant(Tensor::ofInts(DType::Bool, rank, flags)), chosen(), others);
  };
  auto one = [&] { return b.index(1); };
  const Value steps = choose(axes.whole, one, choose(axes.shrinks, one, unfold(strides)));
  auto byDirection = [&](int64_t forward, int64_t backward) {
    return b.select(b.less(steps, 0), b.index(backward), b.index(forward));
  };
  const Value starts = choose(axes.openBegin, [&] { return byDirection(0, -1); }, unfold(begin));
  // The element after -1 is the end, not 0.
  auto successor = [&] { return b.select(b.equal(starts, -1), kFar, b.add(starts, 1)); };
  const Value stops =
      choose(axes.shrinks, successor,
             choose(axes.openEnd, [&] { return byDirection(kFar, -kFar); }, unfold(end)));
  const Value sliced = b.make<StridedSliceOp>(x, starts, stops, steps);

  // With computed bounds, shape inference cannot tell which axes are whole.
  Shape known = shapeOf(sliced);
  const std::optional<Shape> knownSteps = constantInts(steps);
  for (int64_t axis = 0; axis < rank; ++axis)
    if (knownSteps && std::abs((*knownSteps)[axis]) == 1 && axes.openBegin[axis] &&
        axes.openEnd[axis])
      known[axis] = dimOf(x, axis);
  Value(sliced).setType(withShape(sliced.getType(), known));
  return sliced;
}

} // namespace

Value maskedSlice(Builder &b, Value x, Value begin, Value end, Value strides,
                  const SliceMasks &masks) {
  const int64_t entries = dimOf(strides, 0);
  LATHE_REQUIRE(entries != kDynamic && entries < 64, "the number of slice indices must be known");
  const Axes axes(rankOf(x), entries, masks);
  if (llvm::is_contained(axes.whole, 0))
    x = b.squeeze(sliceAxes(b, x, begin, end, strides, axes), axes.shrunkAxes);
  for (const int64_t axis : axes.newAxes)
    x = b.expandDims(x, axis);
  return x;
}

} // namespace lathe::nn
