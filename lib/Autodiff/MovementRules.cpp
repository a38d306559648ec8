// Ops that copy elements. Each element's gradient is the sum of its copies'.
#include "Autodiff/Rules.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/SearchOps.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

/// Adds each slice of `g` along `axis` to the one of `count` slices that `places` names.
Value spreadAlong(Builder &b, Value g, int64_t axis, Value places, Value count) {
  return b.moveAxis(reduceSegments(b, Reduction::Sum, b.moveAxis(g, axis, 0), places, count), 0,
                    axis);
}

Value gatherGradient(Builder &b, Value g, Value x, Value indices, int64_t axis, int64_t batchRank,
                     OutOfRange outOfRange) {
  axis = resolveAxis(axis, rankOf(x));
  const Expr length(b, b.dim(x, axis));
  Expr rows(b, b.asInts(indices));
  if (outOfRange == OutOfRange::Clamp)
    rows = clamp(rows, 0.0, length - 1);
  const Value isInside = isWithin(b, rows, length);
  // Each batch has rows of its own.
  const Value batchSizes = sizesOf(b, x, 0, batchRank);
  const Expr batches(b, batchRank > 0 ? b.reduce(Reduction::Prod, batchSizes, 0) : b.index(1));
  if (batchRank > 0)
    rows = rows + rows.with(withTrailingAxes(b, b.reshape(upTo(b, batches), batchSizes),
                                             rankOf(indices))) *
                      length;
  if (outOfRange == OutOfRange::Zero)
    rows = rows.with(b.select(isInside, rows, -1));
  // The axes between the batch and the gathered one go behind the indices', and back again.
  auto swapped = [&](int64_t rank, int64_t middle, int64_t end) {
    return concatDims(
        {iota(0, batchRank), iota(middle, end), iota(batchRank, middle), iota(end, rank)});
  };
  const Value slices = b.transpose(g, swapped(rankOf(g), axis, axis + rankOf(indices) - batchRank));
  const Value sums = reduceSegments(b, Reduction::Sum, slices, rows, batches * length);
  const Shape order = swapped(rankOf(x), axis, axis + 1);
  return b.transpose(b.reshape(sums, b.dims(x, order)), inversePermutation(order));
}

void gatherRule(RuleContext &s, GatherOp op) {
  s.give(0, gatherGradient(s.b, s.g(), s.x(), s.x(1), op.getAxis(), op.getBatchRank(),
                           op.getOutOfRange()));
}

void topKRule(RuleContext &s, TopKOp op) {
  s.give(0, gatherGradient(s.b, s.g(), s.x(), op.getPositions(), -1, rankOf(s.x()) - 1,
                           OutOfRange::Error));
}

void uniqueRule(RuleContext &s, UniqueOp op) {
  const Value length = s.b.dim(s.x(), 0);
  const Value firsts = reduceSegments(s.b, Reduction::Min, countTo(s.b, length), op.getPositions(),
                                      s.b.dim(s.y(), 0));
  s.give(0, spreadAlong(s.b, s.g(), 0, firsts, length));
}

void gatherNdRule(RuleContext &s, GatherNdOp op) {
  s.give(0, scatterIntoZeros(s.b, op.getIndices(), s.g(), s.b.shape(s.x()), op.getOutOfRange()));
}

void sliceRule(RuleContext &s, SliceOp op) {
  Builder &b = s.b;
  const Value after = b.sub(b.sub(b.shape(s.x()), b.shape(s.g())), op.getStarts());
  s.give(0, b.make<PadOp>(s.g().value, b.stack({op.getStarts(), after}, 1), s.g().with(0.0).value));
}

/// For an op that treats each axis alone. `along` says what it does to positions along one, or is
/// null for an axis that stays as it is.
void spreadEachAxis(RuleContext &s, function_ref<Value(Value, int64_t)> along) {
  Value gradient = s.g();
  for (int64_t axis = 0; axis < rankOf(s.x()); ++axis) {
    const Value length = s.b.dim(s.x(), axis);
    const Value all = countTo(s.b, length);
    const Value places = along(all, axis);
    if (places && (!constantInts(all) || constantInts(all) != constantInts(places)))
      gradient = spreadAlong(s.b, gradient, axis, places, length);
  }
  s.give(0, gradient);
}

void stridedSliceRule(RuleContext &s, StridedSliceOp op) {
  spreadEachAxis(s, [&](Value positions, int64_t axis) -> Value {
    const Values bounds{s.x(1).at(axis), s.x(2).at(axis), s.x(3).at(axis)};
    if (uniformValue(bounds[0]) == 0 && uniformValue(bounds[1]) == INT32_MAX &&
        uniformValue(bounds[2]) == 1)
      return {};
    return s.b.remake(op, {positions, bounds[0], bounds[1], bounds[2]})[0];
  });
}

void mirrorPadRule(RuleContext &s, MirrorPadOp op) {
  spreadEachAxis(s, [&](Value positions, int64_t axis) -> Value {
    const Value amounts = s.x(1).at(axis, 0);
    return uniformValue(amounts) == 0 ? Value() : s.b.remake(op, {positions, amounts})[0];
  });
}

void updateSliceRule(RuleContext &s, UpdateSliceOp op) {
  Builder &b = s.b;
  const Value box = b.shape(op.getUpdate());
  if (s.wants(0))
    s.give(0, b.remake(op, {s.g().value, b.fillLike(op.getUpdate(), 0), op.getStarts()})[0]);
  if (s.wants(1))
    s.give(1, b.make<SliceOp>(s.g().value,
                              clamp(b, op.getStarts(), 0.0, b.sub(b.shape(s.g()), box)), box));
}

void padRule(RuleContext &s, PadOp op) {
  Builder &b = s.b;
  const Value starts = b.gather(op.getAmounts(), b.index(0), 1);
  if (s.wants(0))
    s.give(0, b.make<SliceOp>(s.g().value, starts, b.shape(s.x())));
  if (s.wants(2)) {
    const Value border = b.make<UpdateSliceOp>(s.g().value, b.fillLike(s.x(), 0), starts);
    s.give(2, b.reshape(b.reduce(Reduction::Sum, flatten(b, border), 0), b.shape(s.x(2))));
  }
}

void transposeRule(RuleContext &s, TransposeOp op) {
  const std::optional<Shape> order = constantInts(op.getOrder());
  s.give(0, order ? s.b.transpose(s.g(), inversePermutation(*order))
                  : s.b.make<TransposeOp>(s.g().value, invertPermutation(s.b, op.getOrder())));
}

void tileRule(RuleContext &s, TileOp op) {
  Value gradient = s.g();
  for (int64_t axis = 0; axis < rankOf(s.x()); ++axis)
    if (uniformValue(elementOf(s.b, op.getMultiples(), axis)) != 1)
      gradient = sumRepeats(s.b, gradient, axis, s.b.dim(s.x(), axis));
  s.give(0, gradient);
}

void giveAll(RuleContext &s, ValueRange gradients) {
  for (auto [operand, gradient] : llvm::enumerate(gradients))
    s.give(operand, gradient);
}

Values allIncoming(const RuleContext &s) {
  Values parts;
  for (unsigned i = 0; i < s.op->getNumResults(); ++i)
    parts.push_back(s.g(i));
  return parts;
}

void concatRule(RuleContext &s, ConcatOp op) {
  SmallVector<Size> lengths;
  for (const Value part : op.getParts())
    lengths.emplace_back(s.b.dim(part, op.getAxis()));
  giveAll(s,
          s.b.makeSeveral<SplitOp>(lengths.size(), s.g().value, sizes(s.b, lengths), op.getAxis()));
}

void stackRule(RuleContext &s, StackOp op) {
  giveAll(s, s.b.makeSeveral<UnstackOp>(op->getNumOperands(), s.g().value, op.getAxis()));
}

void splitRule(RuleContext &s, SplitOp op) { s.give(0, s.b.concat(allIncoming(s), op.getAxis())); }
void unstackRule(RuleContext &s, UnstackOp op) {
  s.give(0, s.b.stack(allIncoming(s), op.getAxis()));
}
void reshapeRule(RuleContext &s) { s.give(0, s.b.reshape(s.g(), s.b.shape(s.x()))); }
void broadcastRule(RuleContext &s) { s.giveBroadcast(0, s.g()); }
void reverseRule(RuleContext &s) { s.give(0, s.b.make<ReverseOp>(s.g().value, s.x(1).value)); }

template <typename Inverse>
void batchRule(RuleContext &s) {
  s.give(0, s.b.make<Inverse>(s.g().value, s.x(1).value, s.x(2).value));
}

template <typename Op, typename Inverse>
void depthRule(RuleContext &s, Op op) {
  s.give(0, s.b.make<Inverse>(s.g().value, op.getBlock()));
}

void rangeRule(RuleContext &s) {
  const Expr counts = upTo(s.b, s.b.dim(s.g(), 0), dtypeOf(s.y().value));
  s.give(0, s.b.reshape(s.g().sum(0), s.b.shape(s.x(0))));
  s.give(2, s.b.reshape((s.g() * counts).sum(0), s.b.shape(s.x(2))));
}

} // namespace

void addMovementRules(Rules &rules) {
  rules.add(gatherRule);
  rules.add(topKRule);
  rules.add(uniqueRule);
  rules.add(gatherNdRule);
  rules.add(sliceRule);
  rules.add(stridedSliceRule);
  rules.add(mirrorPadRule);
  rules.add(updateSliceRule);
  rules.add(padRule);
  rules.add(transposeRule);
  rules.add(tileRule);
  rules.add(concatRule);
  rules.add(stackRule);
  rules.add(splitRule);
  rules.add(unstackRule);
  rules.add(depthRule<SpaceToDepthOp, DepthToSpaceOp>);
  rules.add(depthRule<DepthToSpaceOp, SpaceToDepthOp>);
  rules.addFor<ReshapeOp, ExpandDimsOp, SqueezeOp>(reshapeRule);
  rules.addFor<BroadcastToOp>(broadcastRule);
  rules.addFor<ReverseOp>(reverseRule);
  rules.addFor<SpaceToBatchOp>(batchRule<BatchToSpaceOp>);
  rules.addFor<BatchToSpaceOp>(batchRule<SpaceToBatchOp>);
  rules.addFor<RangeOp>(rangeRule);
}

} // namespace lathe::autodiff
