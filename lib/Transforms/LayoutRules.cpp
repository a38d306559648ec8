#include "Dialect/NN/Analysis/Match.h"
#include "Transforms/Passes.h"

namespace lathe::nn {
namespace {

/// Any chain of reshapes -> one reshape to a constant shape, or none.
Values mergeReshapes(Builder &b, Operation *op) {
  const Value result = op->getResult(0);
  Value source = op->getOperand(0);
  if (sameShapeIfSameSize(source, result))
    return source;
  const bool chained = onlyReshapes(source.getDefiningOp());
  if (chained)
    source = source.getDefiningOp()->getOperand(0);
  auto reshape = dyn_cast<ReshapeOp>(op);
  if (!canReshapeLike(result))
    return chained && reshape ? b.reshape(source, reshape.getShape()) : Values();
  if (reshape && !chained && constantInts(reshape.getShape()) == asReshapeOperand(shapeOf(result)))
    return decline("it is a plain reshape already");
  return reshapeLike(b, source, result);
}

/// transpose(transpose(x, p), q) -> transpose(x, p[q]); one that moves only axes of size 1 ->
/// reshape.
Values mergeTransposes(Builder &b, TransposeOp op) {
  const std::optional<Shape> order = constantInts(op.getOrder());
  if (!order)
    return decline("its order is not constant");
  if (llvm::is_sorted(*order))
    return op.getInput();
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>())
    if (const std::optional<Shape> first = constantInts(inner.getOrder()))
      return b.transpose(inner.getInput(), permute(*first, *order));
  const auto moved =
      llvm::filter_to_vector(*order, [&](int64_t axis) { return dimOf(op.getInput(), axis) != 1; });
  if (!llvm::is_sorted(moved) || !canReshapeLike(op))
    return decline("it moves an axis that is longer than 1");
  return reshapeLike(b, op.getInput(), op);
}

/// An op that can only repeat or cut its input, and leaves it as large -> its input, reshaped.
Values dropIfSizeIsKept(Builder &b, Operation *op) {
  const Spec input = specOf(op->getOperand(0));
  const Spec result = specOf(op->getResult(0));
  if (op->getNumResults() != 1 || !input.isStatic() || !result.isStatic() ||
      elementCount(input.dims()) != elementCount(result.dims()))
    return decline("its sizes are open, or change");
  return b.reshape(op->getOperand(0), result.dims());
}

/// x[0:, 0:] -> x, whatever its sizes.
Values dropWholeSlice(Builder &, SliceOp op) {
  const std::optional<Shape> sizes = constantInts(op.getSizes());
  if (!sizes || uniformValue(op.getStarts()) != 0)
    return decline("it does not start at 0 with constant sizes");
  const bool whole = llvm::equal(*sizes, shapeOf(op.getInput()), [](int64_t size, int64_t all) {
    return size == -1 || size == all;
  });
  return whole ? op.getInput() : Values();
}

/// x[a:b:1] -> slice(x), which more delegates take.
Values plainSlice(Builder &b, StridedSliceOp op) {
  std::optional<Shape> starts = constantInts(op.getStarts());
  std::optional<Shape> sizes = constantInts(op.getStops());
  if (!starts || !sizes || uniformValue(op.getSteps()) != 1)
    return decline("its bounds are open, or a step is not 1");
  for (auto [start, size, length] : llvm::zip(*starts, *sizes, shapeOf(op.getInput()))) {
    if (length != kDynamic) {
      const SliceRange range(length, start, size, 1);
      start = range.first;
      size = range.count;
    } else if (start == 0 && size == INT32_MAX) {
      size = -1;
    } else {
      return decline("a size cannot be told");
    }
  }
  return b.make<SliceOp>(op.getInput(), b.ints(*starts), b.ints(*sizes));
}

Values dropEmptyPadding(Builder &, Operation *op) {
  return uniformValue(op->getOperand(1)) == 0 ? op->getOperand(0) : Values();
}

Values dropSoleConcat(Builder &, ConcatOp op) {
  return op.getParts().size() == 1 ? op.getParts()[0] : Values();
}

/// stack(x) -> expand_dims(x)
Values expandSoleStack(Builder &b, StackOp op) {
  return op.getParts().size() == 1 ? b.expandDims(op.getParts()[0], op.getAxis()) : Values();
}

/// Whether every value of `from` is one of `to`.
bool widens(DType from, DType to) {
  if (from == DType::Bool)
    return true;
  const bool sameFamily = (isFloat(from) && isFloat(to)) || (isInteger(from) && isSigned(to)) ||
                          (isUnsigned(from) && isUnsigned(to));
  return sameFamily && sizeOf(from) < sizeOf(to);
}

/// cast(x) to its own dtype -> x, also by way of a wider one.
Values dropCasts(Builder &, CastOp op) {
  Value source = op.getInput();
  if (auto inner = source.getDefiningOp<CastOp>();
      inner && dtypeOf(source) != op.getTo() && widens(dtypeOf(inner.getInput()), inner.getTo()))
    source = inner.getInput();
  return dtypeOf(source) == op.getTo() ? source : Values();
}

} // namespace

void addLayoutRules(Rules &rules) {
  rules.addFor<mergeReshapes, ReshapeOp, ExpandDimsOp, SqueezeOp>();
  rules.add<mergeTransposes>();
  rules.addFor<dropIfSizeIsKept, BroadcastToOp, TileOp, SliceOp, SplitOp, UnstackOp>();
  rules.add<dropWholeSlice>();
  rules.add<plainSlice>();
  rules.addFor<dropEmptyPadding, PadOp, MirrorPadOp>();
  rules.add<dropSoleConcat>();
  rules.add<expandSoleStack>();
  rules.add<dropCasts>();
}

} // namespace lathe::nn
