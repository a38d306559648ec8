#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Passes.h"

namespace lathe::nn {
namespace {

bool commutes(Binary kind) {
  return llvm::is_contained({Binary::Add, Binary::Mul, Binary::Max, Binary::Min, Binary::And,
                             Binary::Or, Binary::Xor, Binary::SquaredDifference},
                            kind);
}

/// c + x -> x + c
Values moveConstantRight(Builder &b, BinaryOp op) {
  if (!commutes(op.getKind()) || !isConstant(op.getLhs()) || isConstant(op.getRhs()))
    return decline("it does not commute, or its constant is on the right");
  return b.remake(op, {op.getRhs(), op.getLhs()});
}

/// x + 0, x - 0, x * 1, x / 1, x ^ 1, x && true, x || false -> x
Values dropNeutralOperand(Builder &b, BinaryOp op) {
  const Binary kind = op.getKind();
  const bool bools = dtypeOf(op.getLhs()) == DType::Bool;
  std::optional<double> neutral;
  if (kind == Binary::Add || kind == Binary::Sub || kind == Binary::Or)
    neutral = 0;
  if (kind == Binary::Mul || kind == Binary::Div || kind == Binary::Pow ||
      (kind == Binary::And && bools))
    neutral = 1;
  if (!neutral || uniformValue(op.getRhs()) != neutral)
    return decline("its second operand is not neutral");
  if (broadcastsInto(op.getRhs(), op.getLhs()))
    return b.activate(op.getActivation(), op.getLhs());
  // A mask that is only widened: its users can broadcast it themselves.
  const bool widens = (bools || kind == Binary::Mul) && specOf(op).isStatic() &&
                      op.getActivation() == Activation::None;
  return widens ? b.broadcastTo(op.getLhs(), b.shape(op)) : Values();
}

/// f(broadcast_to(x), y) -> f(x, y), where y has that shape anyway.
Values absorbBroadcast(Builder &b, Operation *op) {
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    auto broadcast = operand.getDefiningOp<BroadcastToOp>();
    if (!broadcast)
      continue;
    auto shapeSource = broadcast.getShape().getDefiningOp<ShapeOp>();
    for (const Value other : op->getOperands()) {
      if (other == operand ||
          !(broadcastsInto(operand, other) || (shapeSource && shapeSource.getInput() == other)))
        continue;
      Values operands(op->getOperands());
      operands[i] = broadcast.getInput();
      return b.remake(op, operands);
    }
  }
  return decline("no operand is a broadcast that it would make anyway");
}

/// x + -y -> x - y
Values addNegated(Builder &b, BinaryOp op) {
  if (op.getKind() != Binary::Add)
    return decline("it is no sum");
  for (const unsigned side : {1, 0})
    if (const Value negated = matchUnary(op->getOperand(side), Unary::Neg))
      return b.binary(Binary::Sub, op->getOperand(1 - side), negated, op.getActivation());
  return decline("neither operand is negated");
}

/// z * h + (1 - z) * n -> n + z * (h - n), for the bounded gate and candidate of a GRU.
Values shortenBlend(Builder &b, BinaryOp op) {
  BinaryOp kept = matchBinary(op, Binary::Add) ? matchBinary(op.getLhs(), Binary::Mul) : nullptr;
  BinaryOp fresh = kept ? matchBinary(op.getRhs(), Binary::Mul) : nullptr;
  if (!fresh || !kept->hasOneUse() || !fresh->hasOneUse() || !fresh.getLhs().hasOneUse())
    return decline("its products have other users, or are none");
  const Value gate = kept.getLhs();
  const Value candidate = fresh.getRhs();
  const Affine rest(fresh.getLhs());
  if (rest.base != gate || rest.scale != -1 || rest.offset != 1 ||
      !matchUnary(gate, Unary::Logistic) || !matchUnary(candidate, Unary::Tanh))
    return decline("it is not a GRU's blend");
  return b.add(candidate, b.mul(gate, b.sub(kept.getRhs(), candidate)));
}

/// x ^ 2 -> square(x)
Values squareForPower(Builder &b, BinaryOp op) {
  if (!matchBinary(op, Binary::Pow) || scalarValue(op.getRhs()) != 2 ||
      !broadcastsInto(op.getRhs(), op.getLhs()))
    return decline("it is no power of 2");
  return b.unary(Unary::Square, op.getLhs());
}

/// 1 / sqrt(x + epsilon) -> rsqrt(x + epsilon). At 0, XNNPACK's rsqrt gives NaN for infinity.
Values invertRoot(Builder &b, BinaryOp op) {
  const Value x = matchBinary(op, Binary::Div) ? matchUnary(op.getRhs(), Unary::Sqrt) : Value();
  if (!x || !isRealFloat(op) || !op.getRhs().hasOneUse() || uniformValue(op.getLhs()) != 1 ||
      !broadcastsInto(op.getLhs(), x) || !isKeptFromZero(x))
    return decline("it is not 1 over a root that is known to be positive");
  return b.unary(Unary::Rsqrt, x);
}

/// The operand and the range of an op that clamps floats.
std::optional<std::pair<Value, Interval>> matchClamp(Value value) {
  if (!isRealFloat(value))
    return std::nullopt;
  if (auto unary = value.getDefiningOp<UnaryOp>())
    if (const std::optional<Interval> range = clampOf(unary.getKind()))
      return {{unary.getInput(), *range}};
  for (const Binary kind : {Binary::Max, Binary::Min}) {
    BinaryOp op = matchBinary(value, kind);
    const std::optional<double> bound = op ? uniformValue(op.getRhs()) : std::nullopt;
    if (!bound || static_cast<float>(*bound) != *bound || !broadcastsInto(op.getRhs(), op.getLhs()))
      continue;
    Interval range;
    (kind == Binary::Max ? range.low : range.high) = static_cast<float>(*bound);
    return {{op.getLhs(), range}};
  }
  return std::nullopt;
}

std::optional<Unary> reluFor(Interval range) {
  for (const Unary kind : {Unary::Relu, Unary::Relu6, Unary::ReluN1To1, Unary::Relu0To1})
    if (clampOf(kind) == range)
      return kind;
  return std::nullopt;
}

/// max(x, 0) -> relu(x); min(relu(x), 6) -> relu6(x); and so for each range that has a relu.
Values mergeClamps(Builder &b, Operation *op) {
  const auto outer = matchClamp(op->getResult(0));
  if (!outer)
    return decline("it is no clamp");
  if (const auto inner = matchClamp(outer->first))
    if (const auto kind = reluFor({std::max(outer->second.low, inner->second.low),
                                   std::min(outer->second.high, inner->second.high)}))
      return b.unary(*kind, inner->first);
  const std::optional<Unary> kind = isa<BinaryOp>(op) ? reluFor(outer->second) : std::nullopt;
  return kind ? b.unary(*kind, outer->first) : Values();
}

/// min(max(n, c), c) -> c, for integers: the length of a bincount whose least and most agree.
Values pinInteger(Builder &, BinaryOp op) {
  BinaryOp inner = matchBinary(op, Binary::Min) ? matchBinary(op.getLhs(), Binary::Max) : nullptr;
  const bool pins = inner && inner.getRhs() == op.getRhs() && isInteger(dtypeOf(op)) &&
                    broadcastsInto(inner.getLhs(), op.getRhs());
  return pins ? op.getRhs() : Values();
}

/// select(true, x, y) -> x
Values decideSelect(Builder &, SelectOp op) {
  const std::optional<double> condition = uniformValue(op.getCondition());
  if (!condition)
    return decline("its condition is not uniform");
  const Value chosen = *condition != 0 ? op.getOnTrue() : op.getOnFalse();
  const bool keepsShape = llvm::all_of(op->getOperands(), [&](Value operand) {
    return operand == chosen || broadcastsInto(operand, chosen);
  });
  return keepsShape ? chosen : Values();
}

/// A reduction over no axes, or over axes of size 1 -> a reshape.
Values dropTrivialReduction(Builder &b, ReduceOp op) {
  const std::optional<Shape> axes = constantInts(op.getAxes());
  if (!axes || !llvm::all_of(*axes, [&](int64_t axis) { return dimOf(op.getInput(), axis) == 1; }))
    return decline("an axis is not known to have size 1");
  return op.getKeepDims() ? op.getInput() : b.squeeze(op.getInput(), *axes);
}

} // namespace

void addAlgebraRules(Rules &rules) {
  rules.add<moveConstantRight>();
  rules.add<dropNeutralOperand>();
  rules.addFor<absorbBroadcast, BinaryOp, SelectOp>();
  rules.add<addNegated>();
  rules.add<shortenBlend>();
  rules.add<squareForPower>();
  rules.add<invertRoot>();
  rules.addFor<mergeClamps, UnaryOp, BinaryOp>();
  rules.add<pinInteger>();
  rules.add<decideSelect>();
  rules.add<dropTrivialReduction>();
}

} // namespace lathe::nn
