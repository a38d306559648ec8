#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

/// Whether each element of the result depends only on that element of the first operand.
bool mapsElements(Operation *op) {
  if (auto binary = dyn_cast_or_null<BinaryOp>(op))
    return isConstant(binary.getRhs()) && rankOf(binary.getRhs()) == 0;
  return isa_and_nonnull<UnaryOp, CastOp>(op);
}

Value remakeOn(Builder &b, Operation *op, Value first) {
  Values operands(op->getOperands());
  operands[0] = first;
  return Builder(b.ops, op->getLoc()).remake(op, operands)[0];
}

/// reshape(f(reshape(x))) -> reshape(f(x))
Values cancelReshapesAround(Builder &b, ReshapeOp op) {
  Operation *function = op.getInput().hasOneUse() ? op.getInput().getDefiningOp() : nullptr;
  auto inner = mapsElements(function) ? matchSole<ReshapeOp>(function->getOperand(0)) : nullptr;
  if (!inner || !hasRank(inner.getInput()) || rankOf(inner.getInput()) > 4)
    return decline("its input is no reshape from up to four axes");
  return b.reshape(remakeOn(b, function, inner.getInput()), op.getShape());
}

Dims withoutLeadingOnes(const Shape &shape) {
  return Dims(shape).drop_while([](int64_t size) { return size == 1; });
}

/// Whether `value` comes from a reshape that only adds or drops leading axes of size 1.
bool changesLeadingOnes(Value value) {
  auto op = value.getDefiningOp<ReshapeOp>();
  return op && !isConstant(value) && specOf(op).isStatic() && specOf(op.getInput()).isStatic() &&
         withoutLeadingOnes(shapeOf(op)) == withoutLeadingOnes(shapeOf(op.getInput()));
}

/// x + reshape(y) -> x + y, where broadcasting does what the reshape did.
Values broadcastForReshape(Builder &b, BinaryOp op) {
  for (const unsigned side : {0, 1}) {
    const Value other = op->getOperand(1 - side);
    if (!changesLeadingOnes(op->getOperand(side)) || !hasRank(other))
      continue;
    Values operands(op->getOperands());
    operands[side] = operands[side].getDefiningOp()->getOperand(0);
    if (std::max(rankOf(other), rankOf(operands[side])) == rankOf(op))
      return b.remake(op, operands);
  }
  return decline("no operand is a reshape that only adds axes");
}

/// reshape(concat(reshape(x), reshape(y))) -> concat(reshape(x), reshape(y)), if the outer one only
/// changes leading axes of size 1.
Values reshapeTheParts(Builder &b, ReshapeOp op) {
  auto concat = matchSole<ConcatOp>(op.getInput());
  if (!concat || !changesLeadingOnes(op) || !llvm::all_of(concat.getParts(), [](Value part) {
        return specOf(part).isStatic() && (isConstant(part) || matchSole<ReshapeOp>(part));
      }))
    return decline("it does not just change the leading axes of reshaped parts");
  const int64_t before = resolveAxis(concat.getAxis(), rankOf(concat));
  const int64_t axis = before + rankOf(op) - rankOf(concat);
  if (dimOf(concat, before) <= 1)
    return decline("the joined axis has size 1");
  Values parts;
  Shape shape = shapeOf(op);
  for (const Value part : concat.getParts()) {
    shape[axis] = dimOf(part, before);
    parts.push_back(b.reshape(part, shape));
  }
  return b.concat(parts, axis);
}

/// f(broadcast_to(x), c) -> broadcast_to(f(x, c)): an expanded mask is worked on while it is small.
Values sinkBroadcast(Builder &b, Operation *op) {
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    auto broadcast = matchSole<BroadcastToOp>(operand);
    if (!broadcast || isConstant(broadcast.getInput()) ||
        !llvm::all_of(op->getOperands(), [&](Value other) {
          return other == broadcast.getResult() || (isConstant(other) && rankOf(other) == 0);
        }))
      continue;
    // An empty result does not evaluate an integer division that would fail.
    if ((isa<BinaryOp>(op) && isInteger(dtypeOf(operand))) || !keepsMovableDType(op))
      return decline("it is on integers, or changes the dtype");
    Values operands(op->getOperands());
    operands[i] = broadcast.getInput();
    return b.broadcastTo(b.remake(op, operands)[0], broadcast.getShape());
  }
  return decline("no operand is a broadcast that can wait");
}

/// reshape(broadcast_to(x)) -> broadcast_to(reshape(x)), if it only adds or drops axes of size 1.
Values reshapeBeforeBroadcast(Builder &b, ReshapeOp op) {
  auto broadcast = matchSole<BroadcastToOp>(op.getInput());
  if (!broadcast || !specOf(op).isStatic() || !specOf(broadcast).isStatic() ||
      !specOf(broadcast.getInput()).isStatic() || rankOf(op) > 4)
    return decline("no broadcast of fixed sizes comes before it");
  const Shape wide = shapeOf(broadcast);
  const Shape narrow = shapeOf(broadcast.getInput());
  const Shape padded = concatDims({Shape(wide.size() - narrow.size(), 1), narrow});
  Shape reshaped;
  size_t source = 0;
  for (const int64_t size : shapeOf(op)) {
    while (size != 1 && source < wide.size() && wide[source] == 1)
      ++source;
    if (size != 1 && (source == wide.size() || wide[source] != size || size == 0))
      return decline("it merges a broadcast axis with another");
    reshaped.push_back(size == 1 ? 1 : padded[source++]);
  }
  return b.broadcastTo(b.reshape(broadcast.getInput(), reshaped), b.ints(shapeOf(op)));
}

/// Whether a larger operand never gives a smaller result.
bool keepsOrder(Operation *op) {
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({Unary::Logistic, Unary::Tanh, Unary::Exp}, unary.getKind());
  const Affine step(op->getResult(0));
  const std::optional<double> number = scalarValue(op->getOperands().back());
  return step.base != op->getResult(0) && number && std::isfinite(*number) &&
         (isAdditive(cast<BinaryOp>(op).getKind()) || *number > 0);
}

/// max(sigmoid(x)) -> sigmoid(max(x)), and so for min, max pooling and other rising functions.
Values takeExtremeFirst(Builder &b, Operation *op) {
  const Value input = op->getOperand(0);
  Operation *function = input.hasOneUse() ? input.getDefiningOp() : nullptr;
  const auto kind = parseKind<Reduction>(op->getAttrOfType<mlir::StringAttr>("kind"));
  if ((kind != Reduction::Max && kind != Reduction::Min) || !isRealFloat(input) ||
      activationOf(op) != Activation::None || !mapsElements(function) || isa<CastOp>(function) ||
      !keepsOrder(function))
    return decline("it is no max or min after an increasing function");
  // The extreme of nothing is infinite, whatever came before.
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    const std::optional<Shape> axes = constantInts(reduce.getAxes());
    if (!axes || !llvm::all_of(*axes, [&](int64_t axis) { return dimOf(input, axis) > 0; }))
      return decline("an axis may be empty");
  }
  return remakeOn(b, function, remakeOn(b, op, function->getOperand(0)));
}

/// Whether `op` picks some elements of its first operand, in a form that has an 8-bit kernel.
bool shrinks(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return gather.getOutOfRange() == OutOfRange::Error && gather.getBatchRank() == 0 &&
           dtypeOf(gather.getIndices()) == DType::I32;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return onlyMovesElements(op) && specOf(reduce.getInput()).isStatic() &&
           elementCount(shapeOf(reduce.getInput())) > 0;
  return true;
}

/// gather(dequantize(x)) -> dequantize(gather(x)), and so for slices and extremes.
Values sinkDequantize(Builder &b, Operation *op) {
  auto source = matchSole<DequantizeOp>(op->getOperand(0));
  const Value stored = source ? source.getInput() : Value();
  if (!isQuantized(stored) || !hasRank(stored) || rankOf(stored) > 4 || !shrinks(op))
    return decline("it does not shrink a dequantized tensor");
  const kernels::Quantization numbers = quantizationOf(stored.getType());
  if (numbers.scales.size() != 1 || !(numbers.scale() > 0) || numbers.high - numbers.low != 255)
    return decline("its numbers are not bytes with one scale");
  Values operands(op->getOperands());
  operands[0] = stored;
  return dequantize(b, makeQuantized(b, op, operands, stored.getType())[0]);
}

/// quantize(dequantize(x)) -> x, if that is its type and it has few enough bits to survive float32.
Values dropRequantization(Builder &, QuantizeOp op) {
  auto inner = op.getInput().getDefiningOp<DequantizeOp>();
  const bool same = inner && inner.getInput().getType() == op.getType() && sizeOf(dtypeOf(op)) <= 2;
  return same ? inner.getInput() : Values();
}

} // namespace

void addSinkRules(Rules &rules) {
  rules.add<cancelReshapesAround>();
  rules.add<broadcastForReshape>();
  rules.add<reshapeTheParts>();
  rules.addFor<sinkBroadcast, UnaryOp, BinaryOp, CastOp>();
  rules.add<reshapeBeforeBroadcast>();
  rules.addFor<takeExtremeFirst, ReduceOp, PoolOp>();
  rules.addFor<sinkDequantize, GatherOp, SliceOp, ReduceOp>();
  rules.add<dropRequantization>();
}

} // namespace lathe::nn
