#include "NN/Legalize/Legalize.h"
#include "NN/Transforms/Layer.h"

namespace lathe::nn {
namespace {

Values decomposeUnary(Builder &b, UnaryOp op) {
  const Value x = op.getInput();
  if (const std::optional<Interval> range = clampOf(op.getKind())) {
    const Value floored = b.max(x, range->low);
    return range->high == kInfinity ? floored : b.min(floored, range->high);
  }
  switch (op.getKind()) {
  case Unary::Square:
    return b.mul(x, x);
  case Unary::Neg:
    return b.sub(0.0, x);
  case Unary::Swish:
    return b.mul(x, b.unary(Unary::Logistic, x));
  default:
    return {};
  }
}

Values decomposeStandardize(Builder &b, StandardizeOp op) {
  auto mean = [&](Value x) { return b.make<ReduceOp>(x, op.getAxes(), Reduction::Mean, true); };
  const Value centred = b.sub(op.getInput(), mean(op.getInput()));
  const Value variance = mean(b.mul(centred, centred));
  return b.mul(centred, b.unary(Unary::Rsqrt, b.add(variance, op.getEpsilon())));
}

/// A matmul with a bias or an activation -> the bare product, then those.
Values splitEpilogue(Builder &b, MatmulOp op) {
  if (!op.getBias() && op.getActivation() == Activation::None)
    return {};
  const Value product = Layer(op).rebuild(b, op.getWeights(), Value(), Activation::None);
  return op.getBias() ? b.binary(Binary::Add, product, op.getBias(), op.getActivation())
                      : b.activate(op.getActivation(), product);
}

} // namespace

void addDecompositions(Rules &rules) {
  rules.add(decomposeUnary);
  rules.add(decomposeStandardize);
  rules.add(splitEpilogue);
}

} // namespace lathe::nn
