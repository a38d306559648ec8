#include "Dialect/NN/Analysis/Signs.h"

#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Kernels/UnaryKind.h"

namespace lathe::nn {
namespace {

enum class Sign : uint8_t { Unknown, NotNegative, Positive };

Sign signOf(Value x, int depth = 8);

Sign signOfConstant(Value x) {
  if (elementCount(shapeOf(x)) > 1 << 16)
    return uniformValue(x) > 0 ? Sign::Positive : Sign::Unknown;
  const std::vector<double> values = constantValue(x).toDoubles();
  if (llvm::all_of(values, [](double value) { return value > 0; }))
    return Sign::Positive;
  return llvm::all_of(values, [](double value) { return value >= 0; }) ? Sign::NotNegative
                                                                       : Sign::Unknown;
}

Sign signOfUnary(UnaryOp op, int depth) {
  using enum Unary;
  if (llvm::is_contained({Abs, Square, Sqrt, Relu, Relu6, Relu0To1}, op.getKind()))
    return std::max(Sign::NotNegative, signOf(op.getInput(), depth));
  if (op.getKind() == Rsqrt)
    return Sign::Positive;
  // These underflow.
  return llvm::is_contained({Exp, Logistic, Softplus}, op.getKind()) ? Sign::NotNegative
                                                                     : Sign::Unknown;
}

Sign signOfBinary(BinaryOp op, int depth) {
  // Nobody adds so little but to stay away from 0. A 1 may well cancel.
  constexpr double kLargestEpsilon = 1e-2;
  const Sign left = signOf(op.getLhs(), depth);
  const Sign right = signOf(op.getRhs(), depth);
  switch (op.getKind()) {
  case Binary::Add:
    for (const Value operand : op->getOperands())
      if (const double term = uniformValue(operand).value_or(0);
          term > 0 && term <= kLargestEpsilon)
        return Sign::Positive;
    return std::min(left, right) == Sign::Unknown ? Sign::Unknown : std::max(left, right);
  case Binary::Sub: {
    // Bytes less a zero point that is their lowest, as after a quantized ReLU.
    auto bytes = op.getLhs().getDefiningOp<CastOp>();
    const DType dtype = bytes ? dtypeOf(bytes.getInput()) : DType::F32;
    const bool isLowest = uniformValue(op.getRhs()) == (dtype == DType::I8 ? INT8_MIN : 0);
    return sizeOf(dtype) == 1 && isLowest ? Sign::NotNegative : Sign::Unknown;
  }
  case Binary::Max:
    return std::max(left, right);
  case Binary::Mul:
    return op.getLhs() == op.getRhs() ? std::max(left, Sign::NotNegative) : std::min(left, right);
  case Binary::Div:
  case Binary::Min:
    return std::min(left, right);
  case Binary::Pow:
    return left;
  case Binary::SquaredDifference:
    return Sign::NotNegative;
  default:
    return Sign::Unknown;
  }
}

Sign signOf(Value x, int depth) {
  Operation *op = x.getDefiningOp();
  if (!op || depth == 0 || !isRealFloat(x))
    return Sign::Unknown;
  if (isConstant(x))
    return signOfConstant(x);
  if (!isa<BinaryOp>(op) &&
      llvm::is_contained({Activation::Relu, Activation::Relu6}, activationOf(op)))
    return Sign::NotNegative;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return signOfUnary(unary, depth - 1);
  if (auto binary = dyn_cast<BinaryOp>(op))
    return signOfBinary(binary, depth - 1);
  // The sum under a softmax, whose largest term is 1.
  if (auto sum = dyn_cast<ReduceOp>(op);
      sum && sum.getKind() == Reduction::Sum && matchUnary(sum.getInput(), Unary::Exp))
    return Sign::Positive;
  return onlyPermutes(op) || isa<ReduceOp, BroadcastToOp, CastOp>(op)
             ? signOf(op->getOperand(0), depth - 1)
             : Sign::Unknown;
}

} // namespace

bool isKeptFromZero(Value x) { return signOf(x) == Sign::Positive; }

bool isNeverNegative(Value x) { return signOf(x) != Sign::Unknown; }

bool hasPole(Operation *op) {
  if (op->getNumResults() != 1 || !isRealFloat(op->getResult(0)) || isConstant(op))
    return false;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return llvm::is_contained({Unary::Rsqrt, Unary::Log, Unary::Log1p, Unary::Sqrt},
                              unary.getKind()) &&
           signOf(unary.getInput()) <
               (unary.getKind() == Unary::Sqrt || unary.getKind() == Unary::Log1p
                    ? Sign::NotNegative
                    : Sign::Positive);
  auto binary = dyn_cast<BinaryOp>(op);
  if (!binary)
    return false;
  if (binary.getKind() == Binary::Pow) {
    const double power = uniformValue(binary.getRhs()).value_or(-1);
    return (power < 0 || power != std::floor(power)) && !isKeptFromZero(binary.getLhs());
  }
  return llvm::is_contained({Binary::Div, Binary::FloorDiv, Binary::FloorMod, Binary::Rem},
                            binary.getKind()) &&
         !isConstant(binary.getRhs()) && !isKeptFromZero(binary.getRhs());
}

} // namespace lathe::nn
