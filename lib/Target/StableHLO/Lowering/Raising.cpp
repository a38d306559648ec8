// What StableHLO spells at length, and nn says at once.
#include "Target/StableHLO/Lowering/Raising.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Kernels/UnaryKind.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

/// `y` as a function of `x` alone, on `samples`; no tensor if it is not such a function.
Tensor sample(Value y, Value x, const Tensor &samples, llvm::DenseMap<Value, Tensor> &known) {
  constexpr size_t kMostOps = 200;
  if (y == x)
    return samples;
  if (const std::optional<double> number = uniformValue(y))
    return Tensor::ofDoubles(dtypeOf(y), {}, *number);
  Operation *op = y.getDefiningOp();
  if (!known.try_emplace(y).second || known.size() > kMostOps ||
      !isa_and_nonnull<UnaryOp, BinaryOp, SelectOp>(op))
    return known[y];
  Tensors operands;
  for (const Value operand : op->getOperands())
    if (!operands.emplace_back(sample(operand, x, samples, known)))
      return {};
  return known[y] = evaluate(op, operands)[0];
}

} // namespace

bool keepsItsShape(Value source) {
  Operation *maker = source.getDefiningOp();
  return hasRank(source) && rankOf(source) > 0 &&
         !(maker && maker->getName().stripDialect().ends_with("broadcast_in_dim"));
}

Values lowerBeforeBroadcasts(Builder &b, Node &n, Lowering lowering) {
  Value shape;
  bool isFull = false;
  const Values given = n.operands;
  for (auto [operand, source] : llvm::zip(n.operands, n.op->getOperands())) {
    auto broadcast = operand.getDefiningOp<BroadcastToOp>();
    isFull |= !broadcast && keepsItsShape(source);
    if (broadcast && (!shape || keepsItsShape(source)))
      shape = broadcast.getShape();
    while (auto inner = operand.getDefiningOp<BroadcastToOp>())
      operand = inner.getInput();
  }
  const Value result = lowering(b, n)[0];
  if (!shape || isFull)
    return result;
  // A region over scalars may be applied to tensors of different shapes.
  const bool isOverScalars = specOf(n.op->getOperand(0)).shape == Shape();
  return b.broadcastTo(result, isOverScalars ? broadcastShapeOf(b, given) : shape);
}

Value raiseLogistic(Builder &b, Value one, Value divisor) {
  BinaryOp sum = matchBinary(divisor, Binary::Add);
  if (!sum || uniformValue(one) != 1 || !isRealFloat(divisor) || !broadcastsInto(one, divisor))
    return {};
  for (const unsigned side : {0, 1})
    if (const Value power = matchUnary(sum->getOperand(side), Unary::Exp),
        other = sum->getOperand(1 - side);
        power && uniformValue(other) == 1 && broadcastsInto(other, power))
      if (const Value x = matchUnary(power, Unary::Neg))
        return b.unary(Unary::Logistic, x);
  return {};
}

Value raiseErfc(Builder &b, Value y) {
  auto choice = y.getDefiningOp<SelectOp>();
  BinaryOp isSmall = choice ? matchBinary(choice.getCondition(), Binary::Less) : nullptr;
  const Value x = isSmall && uniformValue(isSmall.getRhs()) == 1
                      ? matchUnary(isSmall.getLhs(), Unary::Abs)
                      : Value();
  if (!x || dtypeOf(x) != DType::F32 || x.getType() != y.getType())
    return {};
  std::vector<double> places{-1e30, -1e3, -30, 30, 1e3, 1e30};
  for (int i = -640; i <= 640; ++i)
    places.push_back(i / 64.0);
  llvm::DenseMap<Value, Tensor> known;
  const Tensor found =
      sample(y, x, Tensor::ofDoubles(DType::F32, std::ssize(places), places), known);
  const bool agrees =
      found && llvm::equal(found.toDoubles(), places, [](double value, double place) {
        return std::abs(value - std::erfc(place)) <= 1e-5 * std::erfc(place) + 1e-30;
      });
  return agrees ? b.unary(Unary::Erfc, x) : Value();
}

} // namespace lathe::hlo
