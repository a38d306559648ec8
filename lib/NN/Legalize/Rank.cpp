#include "NN/Legalize/Legalize.h"
#include "NN/Transforms/Match.h"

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

Value withRank(Builder &b, Value x, int64_t rank) {
  while (rankOf(x) < rank)
    x = b.expandDims(x, 0);
  return x;
}

/// Merges neighbouring axes along which the same operands are broadcast.
Values collapseElementwise(Builder &b, Operation *op, int64_t maxRank) {
  const Value result = op->getResult(0);
  if (!specOf(result).isStatic())
    return {};
  const Shape shape = shapeOf(result);
  const int64_t rank = rankOf(result);
  auto repeats = [&](Value operand, int64_t axis) {
    return axis < rank - rankOf(operand) || dimOf(operand, axis - rank) == 1;
  };
  int64_t previous = 0;
  const Shape counts = runsOf(rank, [&](int64_t axis) {
    if (shape[axis] == 1)
      return true;
    const int64_t before = std::exchange(previous, axis);
    return shape[before] == 1 || llvm::all_of(op->getOperands(), [&](Value operand) {
             return repeats(operand, axis) == repeats(operand, before);
           });
  });
  if (!llvm::all_of(op->getOperands(), [](Value operand) { return specOf(operand).isStatic(); }))
    return {};
  Values operands;
  for (const Value operand : op->getOperands()) {
    if (rankOf(operand) == 0)
      operands.push_back(operand);
    else if (counts.size() <= maxRank)
      operands.push_back(b.mergeAxes(withRank(b, operand, rank), counts));
    else
      operands.push_back(b.reshape(b.broadcastTo(operand, b.ints(shape)), elementCount(shape)));
  }
  return b.reshape(b.remake(op, operands)[0], shape);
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

/// Merges all batch axes into one.
Values collapseMatmul(Builder &b, MatmulOp op) {
  if (!specOf(op).isStatic())
    return {};
  const Shape shape = shapeOf(op);
  const Dims batch = Dims(shape).drop_back(2);
  Values operands(op->getOperands());
  for (Value &operand : MutableArrayRef<Value>(operands).take_front(2)) {
    if (rankOf(operand) == 2)
      continue;
    const Value full =
        b.broadcastTo(operand, b.concat({b.ints(batch), b.dims(operand, {-2, -1})}, 0));
    operand = b.mergeAxes(full, {static_cast<int64_t>(batch.size()), 1, 1});
  }
  return b.reshape(b.remake(op, operands)[0], shape);
}

} // namespace

Values collapseRank(Builder &b, Operation *op, int64_t maxRank) {
  if (isa<UnaryOp, BinaryOp, SelectOp, CastOp>(op))
    return collapseElementwise(b, op, maxRank);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return collapseTranspose(b, transpose, maxRank);
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return collapseMatmul(b, matmul);
  return {};
}

} // namespace lathe::nn
