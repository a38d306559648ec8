// What the kernels of LiteRT and of Micro do to infinities, and the forms that are right anyway.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "llvm/ADT/SetVector.h"

#include <cfloat>

namespace lathe::tfl {
namespace {

using namespace nn;

bool mayMakeInfinity(Value x) {
  if (isConstant(x))
    return llvm::any_of(constantValue(x).toDoubles(), [](double v) { return std::isinf(v); });
  auto unary = x.getDefiningOp<UnaryOp>();
  return (unary && unary.getKind() == Unary::Exp) || hasPole(x.getDefiningOp());
}

/// Masks of the lowest float are common, so arithmetic alone is no reason. With `onlyClamped`, an
/// infinity counts only if arithmetic has made it the largest float.
bool mayHoldInfinity(Value x, bool onlyClamped) {
  // Each value, and whether an infinity in it counts.
  llvm::SetVector<std::pair<Value, unsigned>> reached;
  reached.insert({x, !onlyClamped});
  for (size_t i = 0; i < reached.size(); ++i) {
    const Value value = reached[i].first;
    Operation *op = value.getDefiningOp();
    if (!op || !isRealFloat(value))
      continue;
    auto binary = dyn_cast<BinaryOp>(op);
    const bool counts = reached[i].second || (binary && isArithmetic(binary.getKind()));
    if (counts && mayMakeInfinity(value))
      return true;
    if (isa<UnaryOp, BinaryOp, SelectOp, ReduceOp>(op) || onlyMovesData(op))
      for (const Value operand : op->getOperands())
        reached.insert({operand, counts});
  }
  return false;
}

/// Arithmetic clamps an infinity to the largest float, so a test must take that number for one.
Values compareWithLargest(Builder &b, BinaryOp op) {
  const Binary kind = op.getKind();
  if (!isComparison(kind) || dtypeOf(op.getLhs()) != DType::F32)
    return decline("it compares no floats");
  const unsigned side = isConstant(op.getRhs()) ? 1 : 0;
  const double limit = uniformValue(op.getOperand(side)).value_or(0);
  const Value x = op.getOperand(1 - side);
  if (!std::isinf(limit) || !mayHoldInfinity(x, true))
    return decline("it looks for no infinity that may be clamped");
  Values operands(op->getOperands());
  const Value largest = b.scalar(DType::F32, std::copysign(FLT_MAX, limit));
  operands[side] = b.broadcastTo(largest, b.shape(operands[side]));
  const bool isRightLarger = (side == 1) == (limit > 0);
  const Binary reaches = isRightLarger ? Binary::GreaterEqual : Binary::LessEqual;
  if (kind == Binary::Equal || kind == reaches)
    return b.binary(reaches, operands[0], operands[1]);
  if (kind == Binary::NotEqual)
    return b.unary(Unary::Not, b.binary(reaches, operands[0], operands[1]));
  if (kind == (isRightLarger ? Binary::Less : Binary::Greater))
    return b.remake(op, operands);
  return decline("it treats an infinity as any other number");
}

bool isClamped(Value x) {
  for (const Binary bound : {Binary::Max, Binary::Min}) {
    while (onlyReshapes(x.getDefiningOp()) || x.getDefiningOp<TransposeOp>())
      x = x.getDefiningOp()->getOperand(0);
    BinaryOp step = matchBinary(x, bound);
    if (!step || !isConstant(step.getRhs()))
      return false;
    x = step.getLhs();
  }
  return true;
}

/// Micro rounds to int32 before it clamps, which turns an infinity into either end of the range.
Values clampBeforeRounding(Builder &b, QuantizeOp op) {
  const Value x = op.getInput();
  if (isQuantized(x) || isConstant(x))
    return decline("it rounds no computed floats");
  const double reach = std::ldexp(quantizationOf(op.getType()).scales[0], 30);
  if (isClamped(x) || !mayHoldInfinity(x, false))
    return decline("it rounds no infinity");
  return quantize(b, clamp(b, x, -reach, reach), op.getType());
}

} // namespace

void addInfinityWorkarounds(Rules &rules, Platform platform) {
  rules.add<compareWithLargest>();
  if (platform == Platform::Micro)
    rules.add<clampBeforeRounding>();
}

} // namespace lathe::tfl
