#include "NN/IR/Idioms.h"
#include "NN/IR/Quantization.h"
#include "NN/IR/QuantizedOps.h"
#include "NN/Transforms/Layer.h"
#include "NN/Transforms/Match.h"
#include "NN/Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

std::optional<Shape> orderOf(Value value) {
  auto op = value.getDefiningOp<TransposeOp>();
  return op && !isConstant(value) ? constantInts(op.getOrder()) : std::nullopt;
}

bool isUsedOnlyBy(Value value, Operation *op) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) { return user == op; });
}

/// Whether moving the elements of the result is as easy for a target as moving the operands'.
bool keepsMovableDType(Operation *op) {
  const DType dtype = dtypeOf(op->getResult(0));
  return dtype == dtypeOf(op->getOperand(0)) || dtype == DType::F32 || dtype == DType::Bool;
}

/// The operands as they were before a transpose by `order`; nothing unless each is such a
/// transpose or a constant.
Values untransposed(Builder &b, ValueRange operands, const Shape &order) {
  const auto rank = static_cast<int64_t>(order.size());
  if (!llvm::all_of(operands, [&](Value operand) {
        return isConstant(operand) ? rankOf(operand) <= rank : orderOf(operand) == order;
      }))
    return {};
  Values sources;
  for (const Value operand : operands) {
    if (!isConstant(operand))
      sources.push_back(operand.getDefiningOp()->getOperand(0));
    else if (rankOf(operand) == 0)
      sources.push_back(operand);
    else
      sources.push_back(b.transpose(withRank(b, operand, rank), inversePermutation(order)));
  }
  return sources;
}

/// f(transpose(x), transpose(y)) -> transpose(f(x, y)), for an elementwise f or a concat. So
/// transposes drift down until they meet their inverses.
Values sinkTranspose(Builder &b, Operation *op) {
  if (!keepsMovableDType(op))
    return {};
  auto concat = dyn_cast<ConcatOp>(op);
  for (const Value operand : op->getOperands()) {
    const std::optional<Shape> order = orderOf(operand);
    // The transpose must not grow, nor be needed twice.
    if (!order || !isUsedOnlyBy(operand, op) || !llvm::all_of(op->getOperands(), [&](Value other) {
          if (concat)
            return orderOf(other) == order && isUsedOnlyBy(other, op);
          return specOf(other).shape == specOf(operand).shape || broadcastsInto(other, operand);
        }))
      continue;
    const Values sources = untransposed(b, op->getOperands(), *order);
    if (sources.empty())
      return {};
    return b.transpose(
        concat ? b.concat(sources, (*order)[resolveAxis(concat.getAxis(), rankOf(operand))])
               : b.remake(op, sources)[0],
        *order);
  }
  return {};
}

/// pad(transpose(x)) -> transpose(pad(x)), if another transpose follows.
Values padBeforeTranspose(Builder &b, PadOp op) {
  const std::optional<Shape> order = orderOf(op.getInput());
  const std::optional<Shape> amounts = constantInts(op.getAmounts());
  if (!order || !amounts || !op.getInput().hasOneUse() || !op->hasOneUse() ||
      !isa<TransposeOp>(*op->user_begin()))
    return {};
  Shape moved;
  for (const int64_t axis : inversePermutation(*order))
    llvm::append_range(moved, Dims(*amounts).slice(2 * axis, 2));
  return b.transpose(b.pad(op.getInput().getDefiningOp()->getOperand(0), moved, op.getValue()),
                     *order);
}

/// reduce(transpose(x)) -> transpose(reduce(x)), which is smaller and often does nothing.
Values reduceBeforeTranspose(Builder &b, ReduceOp op) {
  const std::optional<Shape> order = orderOf(op.getInput());
  const std::optional<Shape> axes = constantInts(op.getAxes());
  if (!order || !axes || !op.getInput().hasOneUse())
    return {};
  const Shape reduced = permute(*order, resolveAxes(*axes, rankOf(op.getInput())));
  Shape rest = *order;
  if (!op.getKeepDims()) {
    llvm::erase_if(rest, [&](int64_t axis) { return llvm::is_contained(reduced, axis); });
    for (int64_t &axis : rest)
      axis -= llvm::count_if(reduced, [&](int64_t gone) { return gone < axis; });
  }
  const Value source = op.getInput().getDefiningOp()->getOperand(0);
  return b.transpose(
      b.reduce(op.getKind(), source, resolveAxes(reduced, rankOf(source)), op.getKeepDims()), rest);
}

/// matmul(flatten(transpose(x)), w) -> matmul(flatten(x), w with its rows reordered)
Values transposeWeightsInstead(Builder &b, MatmulOp op) {
  auto flatten = matchSole<ReshapeOp>(op.getInput());
  const std::optional<Shape> order =
      flatten && flatten.getInput().hasOneUse() ? orderOf(flatten.getInput()) : std::nullopt;
  const Value weights = op.getWeights();
  if (!order || op.getTransposeInput() || !isConstant(weights) || !weights.hasOneUse() ||
      rankOf(weights) != 2 || elementCount(shapeOf(weights)) == 0)
    return {};
  const int64_t axis = op.getTransposeWeights() ? 1 : 0;
  const Shape shape = shapeOf(flatten.getInput());
  for (size_t kept = 0; kept < shape.size(); ++kept) {
    const Dims row = Dims(shape).drop_front(kept);
    if (elementCount(row) == dimOf(weights, axis)) {
      const auto within = llvm::map_to_vector<6>(
          Dims(*order).drop_front(kept), [&](int64_t a) { return a - static_cast<int64_t>(kept); });
      const Value places = b.constant(Tensor::ofInts(DType::I32, row, iota(0, elementCount(row))));
      const Value rows = b.reshape(b.transpose(places, inversePermutation(within)), -1);
      Values operands(op->getOperands());
      operands[0] =
          b.reshape(flatten.getInput().getDefiningOp()->getOperand(0), flatten.getShape());
      operands[1] = b.gather(weights, rows, axis);
      return b.remake(op, operands);
    }
    if ((*order)[kept] != kept)
      break;
  }
  return {};
}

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
    return {};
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
  return {};
}

/// reshape(concat(reshape(x), reshape(y))) -> concat(reshape(x), reshape(y)), if the outer one only
/// changes leading axes of size 1.
Values reshapeTheParts(Builder &b, ReshapeOp op) {
  auto concat = matchSole<ConcatOp>(op.getInput());
  if (!concat || !changesLeadingOnes(op) || !llvm::all_of(concat.getParts(), [](Value part) {
        return specOf(part).isStatic() && (isConstant(part) || matchSole<ReshapeOp>(part));
      }))
    return {};
  const int64_t before = resolveAxis(concat.getAxis(), rankOf(concat));
  const int64_t axis = before + rankOf(op) - rankOf(concat);
  if (dimOf(concat, before) <= 1)
    return {};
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
      return {};
    Values operands(op->getOperands());
    operands[i] = broadcast.getInput();
    return b.broadcastTo(b.remake(op, operands)[0], broadcast.getShape());
  }
  return {};
}

/// reshape(broadcast_to(x)) -> broadcast_to(reshape(x)), if it only adds or drops axes of size 1.
Values reshapeBeforeBroadcast(Builder &b, ReshapeOp op) {
  auto broadcast = matchSole<BroadcastToOp>(op.getInput());
  if (!broadcast || !specOf(op).isStatic() || !specOf(broadcast).isStatic() ||
      !specOf(broadcast.getInput()).isStatic() || rankOf(op) > 4)
    return {};
  const Shape wide = shapeOf(broadcast);
  const Shape narrow = shapeOf(broadcast.getInput());
  const Shape padded = concatDims({Shape(wide.size() - narrow.size(), 1), narrow});
  Shape reshaped;
  size_t source = 0;
  for (const int64_t size : shapeOf(op)) {
    while (size != 1 && source < wide.size() && wide[source] == 1)
      ++source;
    if (size != 1 && (source == wide.size() || wide[source] != size || size == 0))
      return {};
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
         (cast<BinaryOp>(op).getKind() <= Binary::Sub || *number > 0);
}

/// max(sigmoid(x)) -> sigmoid(max(x)), and so for min, max pooling and other rising functions.
Values takeExtremeFirst(Builder &b, Operation *op) {
  const Value input = op->getOperand(0);
  Operation *function = input.hasOneUse() ? input.getDefiningOp() : nullptr;
  const auto kind = parseKind<Reduction>(op->getAttrOfType<mlir::StringAttr>("kind"));
  if ((kind != Reduction::Max && kind != Reduction::Min) || !isRealFloat(input) ||
      activationOf(op) != Activation::None || !mapsElements(function) || isa<CastOp>(function) ||
      !keepsOrder(function))
    return {};
  // The extreme of nothing is infinite, whatever came before.
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    const std::optional<Shape> axes = constantInts(reduce.getAxes());
    if (!axes || !llvm::all_of(*axes, [&](int64_t axis) { return dimOf(input, axis) > 0; }))
      return {};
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
    return {};
  const kernels::Quantization numbers = quantizationOf(stored.getType());
  if (numbers.scales.size() != 1 || !(numbers.scale() > 0) || numbers.high - numbers.low != 255)
    return {};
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
  rules.addFor<UnaryOp, BinaryOp, CastOp, ConcatOp>(sinkTranspose);
  rules.add(padBeforeTranspose);
  rules.add(reduceBeforeTranspose);
  rules.add(transposeWeightsInstead);
  rules.add(cancelReshapesAround);
  rules.add(broadcastForReshape);
  rules.add(reshapeTheParts);
  rules.addFor<UnaryOp, BinaryOp, CastOp>(sinkBroadcast);
  rules.add(reshapeBeforeBroadcast);
  rules.addFor<ReduceOp, PoolOp>(takeExtremeFirst);
  rules.addFor<GatherOp, SliceOp, ReduceOp>(sinkDequantize);
  rules.add(dropRequantization);
}

} // namespace lathe::nn
