#include "Import/Lowerings.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Import/Sampling.h"
#include "Import/Slicing.h"
#include "Import/Squeezes.h"

namespace lathe::nn {

Values lowerAddN(Builder &b, Node &n) {
  Value total = n[0];
  for (const Value term : n.range(1))
    total = b.add(total, term);
  return total;
}

Values lowerFill(Builder &b, Node &n) { return b.broadcastTo(b.reshape(n[1], Dims()), n[0]); }

Values lowerPad(Builder &b, Node &n) {
  const Value value = n.optional(2) ? b.reshape(n[2], Dims()) : b.scalar(dtypeOf(n[0]), 0);
  return b.make<PadOp>(n[0], b.asInts(n[1]), value);
}

Values lowerTranspose(Builder &b, Node &n) {
  std::optional<Shape> order = constantInts(n[1]);
  if (!order)
    return b.make<TransposeOp>(
        n[0], b.binary(Binary::FloorMod, b.asInts(n[1]), b.max(b.dim(n[1], 0), 1)));
  for (int64_t &axis : *order)
    axis = resolveAxis(axis, static_cast<int64_t>(order->size()));
  return b.make<TransposeOp>(n[0], b.ints(*order));
}

Values lowerRange(Builder &b, Node &n) { return b.make<RangeOp>(n[0], n[1], n[2]); }

Values lowerSelectRows(Builder &b, Node &n) {
  Value condition = n[0];
  while (rankOf(n[0]) == 1 && rankOf(condition) < rankOf(n[1]))
    condition = b.expandDims(condition, -1);
  return b.select(condition, n[1], n[2]);
}

Values lowerSelect(Builder &b, Node &n) { return b.select(n[0], n[1], n[2]); }

Values lowerSplit(Builder &b, Node &n) {
  return b.makeSeveral<SplitOp>(n.op->getNumResults(), n[1], Value(), n.constantInt(0, "the axis"));
}

Values lowerSplitBySizes(Builder &b, Node &n) {
  return b.makeSeveral<SplitOp>(n.op->getNumResults(), n[0], b.asInts(n[1]),
                                n.constantInt(2, "the axis"));
}

Values lowerSqueeze(Builder &b, Node &n) {
  const Shape axes = n.ints("squeeze_dims", Shape());
  return axes.empty() ? squeezeAll(b, n[0]) : b.squeeze(n[0], axes);
}

Values lowerStridedSlice(Builder &b, Node &n) {
  return maskedSlice(b, n[0], n[1], n[2], n[3],
                     {n.integer("begin_mask", 0), n.integer("end_mask", 0),
                      n.integer("ellipsis_mask", 0), n.integer("new_axis_mask", 0),
                      n.integer("shrink_axis_mask", 0)});
}

Values lowerCumulativeSum(Builder &b, Node &n) {
  return b.make<CumulativeSumOp>(n[0], b.asInts(n[1]), n.flag("exclusive"), n.flag("reverse"));
}

Value lowerGather(Builder &b, Node &n, int64_t axis) {
  const int64_t batchRank = n.integer("batch_dims", 0);
  return b.gather(n[0], n[1], axis, batchRank < 0 ? batchRank + rankOf(n[1]) : batchRank);
}

Value lowerResize(Builder &b, Node &n, Interpolation kind, Value x) {
  return b.make<ResizeOp>(x, b.asInts(n[1]), kind, n.flag("align_corners"),
                          n.flag("half_pixel_centers"));
}

Value draw(Builder &b, const Node &n, Value shape, Distribution kind, DType dtype) {
  shape = b.asInts(shape);
  return RandomOp::create(b.ops, b.location, b.type({dtype, Fact(shape).ints()}), shape, kind,
                          n.integer("seed", 0), n.integer("seed2", 0));
}

Value lowerMultinomial(Builder &b, Node &n, DType dtype) {
  return sampleClasses(
      b, n[0], draw(b, n, sizes(b, {b.dim(n[0], 0), n[1], 1}), Distribution::Uniform), dtype);
}

Value asCondition(Builder &b, Value condition) {
  return b.cast(b.reshape(condition, Dims()), DType::Bool);
}

HandleOp variableOf(Value handle) {
  auto op = handle.getDefiningOp<HandleOp>();
  LATHE_REQUIRE(op, "it is not known which variable is meant");
  return op;
}

} // namespace lathe::nn
