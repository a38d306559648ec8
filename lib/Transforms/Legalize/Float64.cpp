// The order of float64 numbers, exactly, from the bits that they are made of.
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

constexpr int64_t kInfinityBits = int64_t{0x7FF} << 52;

Value integer(Builder &b, int64_t number) {
  return b.constant(Tensor::ofInts(DType::I64, {}, number));
}

/// From sign and magnitude to two's complement, or back. Both zeros become one.
Value swapSignForm(Builder &b, Value bits) {
  return b.select(b.less(bits, 0.0), b.sub(integer(b, INT64_MIN), bits), bits);
}

/// Integers in the same order.
Value keyOf(Builder &b, Value x) { return swapSignForm(b, bitcast(b, x, DType::I64)); }

Value isNan(Builder &b, Value key) {
  return b.less(integer(b, kInfinityBits), b.max(key, negate(b, key)));
}

/// With NaN beyond all others, so that it is passed on.
Value keyForExtreme(Builder &b, Value x, bool isMax) {
  const Value key = keyOf(b, x);
  return b.select(isNan(b, key), integer(b, isMax ? INT64_MAX : -INT64_MAX), key);
}

Value numberOf(Builder &b, Value key) { return bitcast(b, swapSignForm(b, key), DType::F64); }

Values orderTwo(Builder &b, BinaryOp op) {
  const Binary kind = op.getKind();
  if ((kind == Binary::Max || kind == Binary::Min) && op.getActivation() == Activation::None)
    return numberOf(
        b, remakeOn(b, op, [&](Value x) { return keyForExtreme(b, x, kind == Binary::Max); })[0]);
  if (!isComparison(kind))
    return {};
  const Value x = keyOf(b, op.getLhs());
  const Value y = keyOf(b, op.getRhs());
  const Value hasNan = either(b, isNan(b, x), isNan(b, y));
  const Value holds = b.binary(kind, x, y);
  return kind == Binary::NotEqual ? either(b, holds, hasNan)
                                  : both(b, holds, logicalNot(b, hasNan));
}

Values changeSign(Builder &b, UnaryOp op) {
  if (op.getKind() == Unary::Relu)
    return b.max(op.getInput(), 0.0);
  if (op.getKind() != Unary::Neg && op.getKind() != Unary::Abs)
    return {};
  const Value bits = bitcast(b, op.getInput(), DType::I64);
  const Value flipped = b.add(bits, integer(b, INT64_MIN));
  return bitcast(b,
                 op.getKind() == Unary::Neg ? flipped : b.select(b.less(bits, 0.0), flipped, bits),
                 DType::F64);
}

} // namespace

Values orderAsBits(Builder &b, Operation *op) {
  if (dataDTypeOf(op) != DType::F64)
    return {};
  if (auto binary = dyn_cast<BinaryOp>(op))
    return orderTwo(b, binary);
  if (auto unary = dyn_cast<UnaryOp>(op))
    return changeSign(b, unary);
  if (isa<ArgReduceOp>(op))
    return remakeOn(b, op, [&](Value x) { return keyOf(b, x); });
  if (isa<TopKOp>(op)) {
    const Values top = remakeOn(b, op, [&](Value x) { return keyOf(b, x); });
    return {numberOf(b, top[0]), top[1]};
  }
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce || (reduce.getKind() != Reduction::Max && reduce.getKind() != Reduction::Min))
    return {};
  const bool isMax = reduce.getKind() == Reduction::Max;
  const Value key = remakeOn(b, op, [&](Value x) { return keyForExtreme(b, x, isMax); })[0];
  // The extreme of nothing is an infinity.
  return numberOf(b, isMax ? b.max(key, integer(b, -kInfinityBits))
                           : b.min(key, integer(b, kInfinityBits)));
}

} // namespace lathe::nn
