// Binary functions that the GPU accelerator gets wrong for some values.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Workarounds.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr double kLongestShift = 31;

/// The GPU's LEAKY_RELU is a maximum.
Values avoidSteepLeak(Builder &b, BinaryOp op) {
  const double slope = op.getKind() == Binary::Prelu ? scalarValue(op.getRhs()).value_or(0) : 0;
  if (slope >= 0 && slope <= 1)
    return decline("the slope is from 0 to 1");
  return b.binary(slope > 1 ? Binary::Min : Binary::Max, op.getLhs(),
                  b.mul(op.getLhs(), op.getRhs()));
}

/// The GPU gives NaN for any power of a negative number.
Values raiseMagnitude(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const double known = uniformValue(op.getRhs()).value_or(0);
  if (op.getKind() != Binary::Pow || dtypeOf(op) != DType::F32 || !maySuitGpu(op) ||
      known != std::floor(known) ||
      (isConstant(x)
           ? llvm::none_of(constantValue(x).values<float>(), [](float v) { return v < 0; })
           : isNeverNegative(x)))
    return decline("it is no whole power of what may be negative");
  const Value size = b.binary(Binary::Pow, b.unary(Unary::Abs, x), op.getRhs());
  const Value parity = b.binary(Binary::FloorMod, op.getRhs(), 2.0);
  if (uniformValue(parity) == 0)
    return size;
  const Value sign =
      b.select(b.equal(parity, 1.0), b.scalar(DType::F32, -1),
               b.select(b.equal(parity, 0.0), b.scalar(DType::F32, 1), std::nan("")));
  return b.select(b.less(x, 0.0), b.mul(size, sign), size);
}

/// The GPU takes a base of 2 or 3 for the exponent.
Values squareBase(Builder &b, BinaryOp op) {
  const double base = op.getKind() == Binary::Pow ? scalarValue(op.getLhs()).value_or(0) : 0;
  if ((base != 2 && base != 3) || dtypeOf(op) != DType::F32 || !maySuitGpu(op))
    return decline("it is no power of 2 or 3");
  return b.binary(Binary::Pow, b.mul(op.getLhs(), op.getLhs()), b.mul(op.getRhs(), 0.5));
}

bool isClamped(Value count) {
  if (isConstant(count))
    return llvm::all_of(constantValue(count).values<int32_t>(),
                        [](int32_t bits) { return bits >= 0 && bits <= kLongestShift; });
  if (auto reshape = count.getDefiningOp<ReshapeOp>())
    return isClamped(reshape.getInput());
  BinaryOp lower = matchBinary(count, Binary::Max);
  BinaryOp upper = lower ? matchBinary(lower.getLhs(), Binary::Min) : nullptr;
  return upper && uniformValue(lower.getRhs()) == 0 &&
         uniformValue(upper.getRhs()) == kLongestShift;
}

/// The GPU takes the count modulo 32, where the CPU clamps it.
Values clampShift(Builder &b, BinaryOp op) {
  if (op.getKind() != Binary::ShiftRight || dtypeOf(op) != DType::I32 || isClamped(op.getRhs()))
    return decline("it is no shift of int32 by what may be out of range");
  return b.remake(op, {op.getLhs(), clamp(b, op.getRhs(), 0.0, kLongestShift)});
}

} // namespace

void addArithmeticWorkarounds(Rules &rules) {
  rules.add<avoidSteepLeak>();
  rules.add<raiseMagnitude>();
  rules.add<squareBase>();
  rules.add<clampShift>();
}

} // namespace lathe::tfl
