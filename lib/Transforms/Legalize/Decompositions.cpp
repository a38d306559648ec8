// Elementwise functions, reductions and norms in terms of simpler ones.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

#include <numbers>

namespace lathe::nn {
namespace {

Value geluTanh(Builder &b, Value x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  const Value inner = b.mul(x, b.add(b.mul(b.mul(x, x), 2 * scale * 0.044715), 2 * scale));
  return b.mul(x, b.unary(Unary::Logistic, inner));
}

Values decomposeUnary(Builder &b, UnaryOp op) {
  const Value x = op.getInput();
  const DType dtype = dtypeOf(x);
  if (isComplex(dtype))
    return {};
  if (const std::optional<Interval> range = clampOf(op.getKind())) {
    const Value floored = b.max(x, range->low);
    return range->high == kInfinity ? floored : b.min(floored, range->high);
  }
  switch (op.getKind()) {
  case Unary::Square:
    return b.mul(x, x);
  case Unary::Neg:
    return b.sub(0.0, x);
  case Unary::Abs:
    return isUnsigned(dtype) ? x : b.max(x, negate(b, x));
  case Unary::Sign:
    return b.sub(b.cast(b.less(0.0, x), dtype), b.cast(b.less(x, 0.0), dtype));
  case Unary::Floor:
  case Unary::Ceil:
  case Unary::Round:
    return isInteger(dtype) ? x : Values();
  case Unary::Rsqrt:
    return b.div(1, b.unary(Unary::Sqrt, x));
  case Unary::Swish:
    return b.mul(x, b.unary(Unary::Logistic, x));
  case Unary::Gelu:
    return b.mul(b.mul(x, 0.5), b.unary(Unary::Erfc, b.mul(x, -1 / std::numbers::sqrt2)));
  case Unary::GeluTanh:
    return geluTanh(b, x);
  case Unary::Real:
    return x;
  case Unary::Imag:
    return b.fillLike(x, 0);
  default:
    return {};
  }
}

Values splitActivation(Builder &b, BinaryOp op) {
  if (op.getActivation() == Activation::None)
    return {};
  return b.activate(op.getActivation(), b.binary(op.getKind(), op.getLhs(), op.getRhs()));
}

Values constantPower(Builder &b, Value x, Value exponent) {
  const std::optional<double> power =
      broadcastsInto(exponent, x) ? uniformValue(exponent) : std::nullopt;
  if (!power || *power == 0 || !std::isfinite(*power))
    return {};
  // A negative number has no fractional power, as it has no logarithm.
  if (*power != std::floor(*power))
    return b.unary(Unary::Exp, b.mul(b.unary(Unary::Log, x), *power));
  if (std::abs(*power) > 64)
    return {};
  return wholePower(b, *power < 0 ? b.div(1, x) : x, static_cast<int64_t>(std::abs(*power)));
}

Values decomposeBinary(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const Value y = op.getRhs();
  if (op.getKind() == Binary::SquaredDifference) {
    const Value difference = b.sub(x, y);
    return b.mul(difference, difference);
  }
  if (!isFloat(dtypeOf(x)))
    return {};
  switch (op.getKind()) {
  case Binary::Prelu:
    if (const std::optional<double> slope = uniformValue(y); slope && *slope != 0)
      return b.binary(*slope > 1 ? Binary::Min : Binary::Max, x, b.mul(x, y));
    return b.select(b.less(x, 0.0), b.mul(x, y), x);
  case Binary::FloorDiv:
    return b.unary(Unary::Floor, b.div(x, y));
  case Binary::Pow:
    return constantPower(b, x, y);
  case Binary::Rem:
    return b.mul(b.unary(Unary::Sign, x),
                 b.binary(Binary::FloorMod, b.unary(Unary::Abs, x), b.unary(Unary::Abs, y)));
  default:
    return {};
  }
}

Values decomposeLogSoftmax(Builder &b, SoftmaxOp op) {
  if (!op.getLog())
    return {};
  const Value shifted = b.sub(op.getInput(), b.reduce(Reduction::Max, op.getInput(), -1, true));
  return b.sub(shifted, b.unary(Unary::Log,
                                b.reduce(Reduction::Sum, b.unary(Unary::Exp, shifted), -1, true)));
}

Values anyByAll(Builder &b, ReduceOp op) {
  if (op.getKind() != Reduction::Any)
    return {};
  return logicalNot(b, b.make<ReduceOp>(logicalNot(b, op.getInput()), op.getAxes(), Reduction::All,
                                        op.getKeepDims()));
}

Values decomposeNormalize(Builder &b, NormalizeOp op) {
  auto mean = [&](Value x) { return b.make<ReduceOp>(x, op.getAxes(), Reduction::Mean, true); };
  const Value centred = b.sub(op.getInput(), mean(op.getInput()));
  const Value variance = mean(b.mul(centred, centred));
  return b.mul(centred, b.unary(Unary::Rsqrt, b.add(variance, op.getEpsilon())));
}

Values decomposeLocalResponseNorm(Builder &b, LocalResponseNormOp op) {
  const Value x = op.getInput();
  const int64_t radius = op.getRadius();
  const Value rows =
      b.pad(b.mergeAxes(b.mul(x, x), {1, 2, 1, 0}), {0, 0, 0, 0, radius, radius, 0, 0});
  const Value weights = b.fill(b.ints({1, 1, 2 * radius + 1, 1}), dtypeOf(x), op.getAlpha());
  const Value base = b.make<ConvOp>(rows, weights, b.fill(b.ints(1), dtypeOf(x), op.getBias()),
                                    Shape{1, 1}, Shape{1, 1}, Padding::Valid);
  return op.getBeta() == 0
             ? x
             : b.mul(x, b.binary(Binary::Pow, b.reshape(base, b.shape(x)), -op.getBeta()));
}

/// The first extreme is the first element that equals it.
Values decomposeArgReduce(Builder &b, ArgReduceOp op) {
  const Value x = op.getInput();
  if (op.getTo() != DType::I32 && op.getTo() != DType::I64)
    return b.cast(b.make<ArgReduceOp>(x, op.getAxis(), op.getKind(), DType::I32), op.getTo());
  if (dtypeOf(x) != DType::I64 && dtypeOf(x) != DType::U32)
    return {};
  const Value isExtreme = b.equal(x, b.make<ReduceOp>(x, op.getAxis(), op.getKind(), true));
  return b.make<ArgReduceOp>(isExtreme, op.getAxis(), Reduction::Max, op.getTo());
}

Values randomInFloat32(Builder &b, RandomOp op) {
  const DType dtype = dtypeOf(op);
  if (dtype == DType::F32)
    return {};
  Value x = RandomOp::create(b.ops, b.location, b.type({DType::F32, specOf(op).shape}),
                             op.getShape(), op.getKind(), op.getSeed(), op.getSeed2());
  // Rounding to a narrow float must not reach 1.
  const double steps = dtype == DType::F16 ? 1024 : 128;
  if (isNarrowFloat(dtype) && op.getKind() == Distribution::Uniform)
    x = b.mul(b.unary(Unary::Floor, b.mul(x, steps)), 1 / steps);
  return b.cast(x, dtype);
}

} // namespace

void addDecompositions(Rules &rules) {
  rules.add(splitActivation);
  addComplexDecompositions(rules);
  addIntegerDecompositions(rules);
  addIndexDecompositions(rules);
  addLayerDecompositions(rules);
  rules.add(decomposeUnary);
  rules.add(decomposeBinary);
  rules.add(decomposeLogSoftmax);
  rules.add(anyByAll);
  rules.add(decomposeNormalize);
  rules.add(decomposeLocalResponseNorm);
  rules.add(decomposeArgReduce);
  rules.add(randomInFloat32);
}

} // namespace lathe::nn
