// Elementwise functions, reductions and norms in terms of simpler ones.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Functions.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

Values decomposeUnary(Builder &b, UnaryOp op) {
  const Value x = op.getInput();
  if (isComplex(dtypeOf(x)))
    return decline("it is complex");
  if (isInteger(dtypeOf(x)) &&
      llvm::is_contained({Unary::Floor, Unary::Ceil, Unary::Round}, op.getKind()))
    return x;
  const UnaryFunction::Formula formula = functionOf(op.getKind()).decomposition;
  return formula ? formula({b, x}) : decline("it has no simpler form");
}

Values splitActivation(Builder &b, BinaryOp op) {
  if (op.getActivation() == Activation::None)
    return decline("it has no activation");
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
    return decline("it is not on floats");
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
    return decline("it has no simpler form");
  }
}

Values anyByAll(Builder &b, ReduceOp op) {
  if (op.getKind() != Reduction::Any)
    return decline("it is no `any`");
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
    return decline("its dtype has a kernel");
  const Value isExtreme = b.equal(x, b.make<ReduceOp>(x, op.getAxis(), op.getKind(), true));
  return b.make<ArgReduceOp>(isExtreme, op.getAxis(), Reduction::Max, op.getTo());
}

Values randomInFloat32(Builder &b, RandomOp op) {
  const DType dtype = dtypeOf(op);
  if (dtype == DType::F32)
    return decline("it is float32");
  Value x = RandomOp::create(b.ops, b.location, b.type({DType::F32, specOf(op).shape}),
                             op.getShape(), op.getKind(), op.getSeed(), op.getSeed2());
  // Rounding to a narrow float must not reach 1.
  const double steps = dtype == DType::F16 ? 1024 : 128;
  if (isNarrowFloat(dtype) && op.getKind() == Distribution::Uniform)
    x = b.mul(b.unary(Unary::Floor, b.mul(x, steps)), 1 / steps);
  return b.cast(x, dtype);
}

} // namespace

Values decomposeSoftmax(Builder &b, SoftmaxOp op) {
  const Expr shifted(b, b.sub(op.getInput(), b.reduce(Reduction::Max, op.getInput(), -1, true)));
  const Expr powers = exp(shifted);
  return op.getLog() ? shifted - log(powers.sum(-1, true)) : powers / powers.sum(-1, true);
}

Values divideDownward(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const Value y = op.getRhs();
  if (!isInteger(dtypeOf(x)) ||
      (op.getKind() != Binary::FloorDiv && op.getKind() != Binary::FloorMod))
    return decline("it is no floor division or remainder of integers");
  const Value quotient = b.div(x, y);
  const Value rest = b.sub(x, b.mul(quotient, y));
  const Value wentUp = b.cast(both(b, b.binary(Binary::NotEqual, rest, 0.0),
                                   b.binary(Binary::NotEqual, b.less(rest, 0.0), b.less(y, 0.0))),
                              dtypeOf(x));
  return op.getKind() == Binary::FloorDiv ? b.sub(quotient, wentUp) : b.add(rest, b.mul(wentUp, y));
}

Values transposeWeights(Builder &b, MatmulOp op) {
  if (op.getTransposeWeights() || op.getTransposeInput() || rankOf(op.getWeights()) != 2 ||
      !isConstant(op.getWeights()))
    return decline("its weights are no constant [inputs, outputs] matrix");
  Values operands(op->getOperands());
  operands[1] = b.transpose(op.getWeights(), {1, 0});
  return b.remake(op, operands, b.ops.getNamedAttr("transpose_weights", b.ops.getBoolAttr(true)));
}

void addDecompositions(Rules &rules) {
  rules.add<splitActivation>();
  addComplexDecompositions(rules);
  addIntegerDecompositions(rules);
  addIndexDecompositions(rules);
  addLayerDecompositions(rules);
  rules.add<decomposeUnary>();
  rules.add<decomposeBinary>();
  rules.add<decomposeSoftmax>();
  rules.add<anyByAll>();
  rules.add<decomposeNormalize>();
  rules.add<decomposeLocalResponseNorm>();
  rules.add<decomposeArgReduce>();
  rules.add<randomInFloat32>();
}

} // namespace lathe::nn
