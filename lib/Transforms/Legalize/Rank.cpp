#include "Dialect/NN/Analysis/Match.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

/// The lengths of the runs of neighbouring axes, where `joins(axis)` ties an axis to the one
/// before.
Shape runsOf(int64_t rank, function_ref<bool(int64_t)> joins) {
  Shape counts;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis == 0 || !joins(axis))
      counts.push_back(0);
    ++counts.back();
  }
  return counts;
}

/// Merges neighbouring axes along which the same operands are broadcast.
Values collapseElementwise(Builder &b, Operation *op, int64_t maxRank) {
  if (!llvm::all_of(op->getOperands(), hasRank))
    return {};
  const Shape shape = shapeOf(op->getResult(0));
  const int64_t rank = rankOf(op->getResult(0));
  auto sizeAt = [&](Value x, int64_t axis) {
    return axis < rank - rankOf(x) ? 1 : dimOf(x, axis - rank);
  };
  // A dynamic size beside another that is not 1 may or may not be broadcast.
  auto isCertain = [&](int64_t axis) {
    const Shape all =
        llvm::map_to_vector<6>(op->getOperands(), [&](Value x) { return sizeAt(x, axis); });
    return isStatic(all) || llvm::count(all, 1) + 1 == all.size();
  };
  int64_t previous = 0;
  const Shape counts = runsOf(rank, [&](int64_t axis) {
    if (shape[axis] == 1)
      return true;
    const int64_t before = std::exchange(previous, axis);
    return shape[before] == 1 ||
           (isCertain(axis) && isCertain(before) && llvm::all_of(op->getOperands(), [&](Value x) {
              return (sizeAt(x, axis) == 1) == (sizeAt(x, before) == 1);
            }));
  });
  const Value full = broadcastShapeOf(b, op->getOperands());
  Values operands;
  for (const Value operand : op->getOperands()) {
    if (rankOf(operand) == 0)
      operands.push_back(operand);
    else if (counts.size() <= maxRank)
      operands.push_back(b.mergeAxes(withRank(b, operand, rank), counts));
    else
      operands.push_back(flatten(b, b.broadcastTo(operand, full)));
  }
  return b.reshape(b.remake(op, operands)[0], full);
}

/// `x` as [outer, the given axis, inner].
Value around(Builder &b, Value x, int64_t axis) {
  return b.mergeAxes(x, {axis, 1, rankOf(x) - axis - 1});
}

/// Undoes that for a tensor that differs from `x` only along the axis.
Value unfolded(Builder &b, Value view, Value x, int64_t axis) {
  return b.reshape(view,
                   sizes(b, {sizesOf(b, x, 0, axis), b.dims(view, 1), sizesOf(b, x, axis + 1)}));
}

Value alongAxis(Builder &b, Value x, int64_t axis, function_ref<Value(Value)> change) {
  return unfolded(b, change(around(b, x, axis)), x, axis);
}

Values collapseConcat(Builder &b, ConcatOp op) {
  if (!llvm::all_of(op.getParts(), hasRank))
    return {};
  const int64_t axis = resolveAxis(op.getAxis(), rankOf(op));
  const auto views =
      llvm::map_to_vector(op.getParts(), [&](Value x) { return around(b, x, axis); });
  return unfolded(b, b.concat(views, 1), op.getParts()[0], axis);
}

Values collapseSplit(Builder &b, SplitOp op) {
  const Value x = op.getInput();
  const int64_t axis = resolveAxis(op.getAxis(), rankOf(x));
  Values parts = b.makeSeveral<SplitOp>(op->getNumResults(), around(b, x, axis), op.getSizes(), 1);
  for (Value &part : parts)
    part = unfolded(b, part, x, axis);
  return parts;
}

Values collapseSoftmax(Builder &b, SoftmaxOp op) {
  const Value x = op.getInput();
  return b.reshape(b.remake(op, b.mergeAxes(x, {rankOf(x) - 1, 1}))[0], b.shape(x));
}

/// What each integer operand of an op that treats its axes apart holds for an axis left alone.
SmallVector<Shape> neutralEntries(Operation *op) {
  if (isa<SliceOp>(op))
    return {{0}, {-1}};
  if (isa<StridedSliceOp>(op))
    return {{0}, {INT32_MAX}, {1}};
  if (isa<TileOp>(op))
    return {{1}};
  return {{0, 0}};
}

/// A slice, a pad or a tile, as one op of rank 3 for each axis that it changes.
Values collapseAxisByAxis(Builder &b, Operation *op) {
  const SmallVector<Shape> neutrals = neutralEntries(op);
  const Shape result = shapeOf(op->getResult(0));
  Value x = op->getOperand(0);
  for (int64_t axis = 0; axis < rankOf(x); ++axis) {
    const bool keepsSize = result[axis] != kDynamic && result[axis] == dimOf(x, axis);
    if (keepsSize && !isa<StridedSliceOp>(op))
      continue;
    Values operands(op->getOperands());
    bool changes = false;
    for (auto [operand, neutral] : llvm::zip(llvm::drop_begin(operands), neutrals)) {
      const Value entry = elementOf(b, operand, axis);
      const Value others = b.ints(neutral);
      changes |= constantInts(entry) != neutral;
      operand = sizes(b, {others, entry, others});
      if (neutral.size() == 2)
        operand = b.reshape(operand, {3, 2});
    }
    if (changes)
      x = alongAxis(b, x, axis, [&](Value view) {
        operands[0] = view;
        return b.remake(op, operands)[0];
      });
  }
  return x;
}

Values collapseBroadcast(Builder &b, BroadcastToOp op) {
  Value x = withRank(b, op.getInput(), rankOf(op));
  for (int64_t axis = 0; axis < rankOf(op); ++axis)
    if (dimOf(x, axis) == kDynamic || dimOf(x, axis) != dimOf(op, axis))
      x = alongAxis(b, x, axis, [&](Value view) {
        return b.broadcastTo(
            view, sizes(b, {b.dims(view, 0), elementOf(b, op.getShape(), axis), b.dims(view, 2)}));
      });
  return x;
}

Values collapseReverse(Builder &b, ReverseOp op) {
  const std::optional<Shape> axes = constantInts(op.getAxes());
  if (!axes)
    return {};
  Value x = op.getInput();
  for (const int64_t axis : resolveAxes(*axes, rankOf(x)))
    x = alongAxis(b, x, axis, [&](Value view) { return b.make<ReverseOp>(view, b.ints(1)); });
  return x;
}

/// Merges axes that stay neighbours; failing that, moves one run into place at a time.
Values collapseTranspose(Builder &b, TransposeOp op, int64_t maxRank) {
  const std::optional<Shape> order = constantInts(op.getOrder());
  if (!order)
    return {};
  const Value x = op.getInput();
  const int64_t rank = rankOf(x);
  const Shape places = inversePermutation(*order);
  const Shape counts =
      runsOf(rank, [&](int64_t axis) { return places[axis] == places[axis - 1] + 1; });
  if (counts.size() > maxRank) {
    int64_t settled = 0;
    while ((*order)[settled] == settled)
      ++settled;
    // Two transposes in a row would be merged again, so the first ends in a reshape.
    const int64_t from = (*order)[settled];
    const Value grouped = b.mergeAxes(x, {settled, from - settled, 1, rank - from - 1});
    Shape moved = iota(0, rank);
    std::rotate(moved.begin() + settled, moved.begin() + from, moved.begin() + from + 1);
    const Value first = b.reshape(b.transpose(grouped, {0, 2, 1, 3}), b.dims(x, moved));
    return b.transpose(first, permute(inversePermutation(moved), *order));
  }
  Shape runPlaces;
  for (int64_t axis = 0; const int64_t count : counts)
    runPlaces.push_back(places[std::exchange(axis, axis + count)]);
  Shape runOrder = iota(0, static_cast<int64_t>(counts.size()));
  llvm::sort(runOrder, [&](int64_t a, int64_t c) { return runPlaces[a] < runPlaces[c]; });
  return b.reshape(b.transpose(b.mergeAxes(x, counts), runOrder), b.dims(x, *order));
}

Values collapseReduce(Builder &b, ReduceOp op) {
  const std::optional<Shape> given = constantInts(op.getAxes());
  // The mean of rounded means is not the mean.
  if (!given || (op.getKind() == Reduction::Mean && !isFloat(dtypeOf(op))))
    return {};
  Value x = op.getInput();
  const Shape axes = resolveAxes(*given, rankOf(x));
  for (const int64_t axis : axes)
    x = alongAxis(b, x, axis, [&](Value view) { return b.reduce(op.getKind(), view, 1, true); });
  return op.getKeepDims() ? x : b.squeeze(x, axes);
}

/// Merges all batch axes into one.
Values collapseMatmul(Builder &b, MatmulOp op) {
  Values operands(op->getOperands());
  const int64_t batchRank = rankOf(op) - 2;
  auto batchOf = [&](Value x) { return sizesOf(b, x, 0, rankOf(x) - 2); };
  const Value batch = broadcastSizes(b, {batchOf(operands[0]), batchOf(operands[1])});
  for (Value &x : MutableArrayRef<Value>(operands).take_front(2))
    if (rankOf(x) > 2)
      x = b.mergeAxes(b.broadcastTo(x, sizes(b, {batch, b.dims(x, {-2, -1})})), {batchRank, 1, 1});
  const Value product = b.remake(op, operands)[0];
  return b.reshape(product, sizes(b, {batch, b.dims(product, {-2, -1})}));
}

} // namespace

Values collapseRank(Builder &b, Operation *op, int64_t maxRank) {
  if (!hasRank(op->getOperand(0)) || !hasRank(op->getResult(0)))
    return {};
  if (axisMapOf(op) == AxisMap::Elementwise)
    return collapseElementwise(b, op, maxRank);
  if (axisMapOf(op) == AxisMap::AxisByAxis)
    return collapseAxisByAxis(b, op);
  if (auto broadcast = dyn_cast<BroadcastToOp>(op))
    return collapseBroadcast(b, broadcast);
  if (auto reverse = dyn_cast<ReverseOp>(op))
    return collapseReverse(b, reverse);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return collapseTranspose(b, transpose, maxRank);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return collapseReduce(b, reduce);
  if (auto concat = dyn_cast<ConcatOp>(op))
    return collapseConcat(b, concat);
  if (auto split = dyn_cast<SplitOp>(op))
    return collapseSplit(b, split);
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return collapseSoftmax(b, softmax);
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return collapseMatmul(b, matmul);
  return {};
}

} // namespace lathe::nn
