// What StableHLO spells at length, and nn says at once.
#include "Target/StableHLO/Lowering/Raising.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Kernels/UnaryKind.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;

constexpr size_t kMostOpsOfFunction = 200;

/// Whether `y` is elementwise in `x` and in numbers alone. Those go into `known` as scalars.
bool isFunctionOf(Value y, Value x, Samples &known, llvm::DenseSet<Value> &seen) {
  if (y == x || !seen.insert(y).second)
    return true;
  if (const std::optional<double> number = uniformValue(y)) {
    known[y] = Tensor::ofDoubles(dtypeOf(y), {}, *number);
    return true;
  }
  Operation *op = y.getDefiningOp();
  return seen.size() <= kMostOpsOfFunction && isa_and_nonnull<UnaryOp, BinaryOp, SelectOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isFunctionOf(operand, x, known, seen); });
}

/// x, if the choice is by |x| < 1, or is between 2 - y and y by x < 0.
Value argumentOfErfc(SelectOp choice) {
  BinaryOp test = matchBinary(choice.getCondition(), Binary::Less);
  if (test && uniformValue(test.getRhs()) == 1)
    return matchUnary(test.getLhs(), Unary::Abs);
  BinaryOp mirrored = matchBinary(choice->getOperand(1), Binary::Sub);
  return test && mirrored && uniformValue(test.getRhs()) == 0 &&
                 uniformValue(mirrored.getLhs()) == 2
             ? test.getLhs()
             : Value();
}

} // namespace

Tensor evaluateOn(Value y, Samples &known, size_t mostOps) {
  if (!known.try_emplace(y).second || known.size() > mostOps)
    return known[y];
  if (isConstant(y))
    return known[y] = constantValue(y);
  Operation *op = y.getDefiningOp();
  if (!isa_and_nonnull<Computation>(op))
    return {};
  Tensors operands;
  for (const Value operand : op->getOperands())
    if (!operands.emplace_back(evaluateOn(operand, known, mostOps)))
      return {};
  for (auto [result, tensor] : llvm::zip(op->getResults(), evaluate(op, operands)))
    known[result] = tensor;
  return known[y];
}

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
  const Value x = choice ? argumentOfErfc(choice) : Value();
  Samples known;
  llvm::DenseSet<Value> seen;
  if (!x || dtypeOf(x) != DType::F32 || x.getType() != y.getType() ||
      !isFunctionOf(y, x, known, seen))
    return {};
  std::vector<double> places{-1e30, -1e3, -30, 30, 1e3, 1e30};
  for (int i = -640; i <= 640; ++i)
    places.push_back(i / 63.0);
  known[x] = Tensor::ofDoubles(DType::F32, std::ssize(places), places);
  const Tensor found = evaluateOn(y, known, 2 * kMostOpsOfFunction);
  const bool agrees =
      found && llvm::equal(found.toDoubles(), places, [](double value, double place) {
        return std::abs(value - std::erfc(place)) <= 1e-5 * std::erfc(place) + 1e-30;
      });
  return agrees ? b.unary(Unary::Erfc, x) : Value();
}

} // namespace lathe::hlo
