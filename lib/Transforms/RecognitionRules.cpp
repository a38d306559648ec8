#include "Dialect/NN/Analysis/Attention.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Import/Layers/Attention.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/Passes.h"

#include <numbers>

namespace lathe::nn {
namespace {

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> multiply(const std::optional<Cubic> &a, const std::optional<Cubic> &b) {
  if (!a || !b)
    return std::nullopt;
  Cubic product{};
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t j = 0; j < product.size(); ++j) {
      if (i + j < product.size())
        product[i + j] += (*a)[i] * (*b)[j];
      else if ((*a)[i] * (*b)[j] != 0)
        return std::nullopt;
    }
  }
  return product;
}

/// `value` as a polynomial in `x`, however it is spelled.
std::optional<Cubic> polynomialOf(Value value, Value x, int depth = 6) {
  if (value == x)
    return Cubic{0, 1};
  if (const std::optional<double> number = scalarValue(value))
    return broadcastsInto(value, x) ? std::optional(Cubic{*number}) : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return std::nullopt;
  auto operand = [&](unsigned i) { return polynomialOf(op->getOperand(i), x, depth - 1); };
  if (matchUnary(value, Unary::Neg))
    return multiply(operand(0), Cubic{-1});
  if (matchUnary(value, Unary::Square))
    return multiply(operand(0), operand(0));
  if (matchBinary(value, Binary::Mul))
    return multiply(operand(0), operand(1));
  if (matchBinary(value, Binary::Pow) && operand(1) == Cubic{3})
    return multiply(operand(0), multiply(operand(0), operand(0)));
  if (matchBinary(value, Binary::Div) && scalarValue(op->getOperand(1)))
    if (const std::optional<Cubic> divisor = operand(1))
      return multiply(operand(0), Cubic{1 / (*divisor)[0]});
  if (!matchBinary(value, Binary::Add))
    return std::nullopt;
  std::optional<Cubic> sum = operand(0);
  const std::optional<Cubic> addend = operand(1);
  if (!sum || !addend)
    return std::nullopt;
  std::ranges::transform(*sum, *addend, sum->begin(), std::plus<>());
  return sum;
}

/// result(x) = x * (scale * gate(argument(x)) + offset)
struct Gated {
  Unary result;
  Unary gate;
  Cubic argument;
  double scale;
  double offset;
};

constexpr double kRootHalf = 1 / std::numbers::sqrt2;
constexpr double kGeluSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr auto kGated = std::to_array<Gated>({
    {Unary::Swish, Unary::Logistic, {0, 1}, 1, 0},
    {Unary::HardSwish, Unary::Relu6, {3, 1}, 1.0 / 6, 0},
    {Unary::HardSwish, Unary::Relu0To1, {0.5, 1.0 / 6}, 1, 0},
    {Unary::Gelu, Unary::Erfc, {0, -kRootHalf}, 0.5, 0},
    {Unary::Gelu, Unary::Erf, {0, kRootHalf}, 0.5, 0.5},
    {Unary::GeluTanh, Unary::Tanh, {0, kGeluSlope, 0, 0.044715 * kGeluSlope}, 0.5, 0.5},
});

Values recognizeGated(Builder &b, BinaryOp op) {
  if (!isRealFloat(op))
    return decline("it is not on floats");
  const Product product(op);
  if (product.factors.size() != 2)
    return decline("it is no product of two factors");
  for (const size_t side : {0, 1}) {
    const Value x = product.factors[side];
    const Affine gate(product.factors[1 - side]);
    for (const Gated &form : kGated) {
      const Value argument = matchUnary(gate.base, form.gate);
      if (!argument || !nearly(product.coefficient * gate.scale, form.scale) ||
          !nearly(product.coefficient * gate.offset, form.offset))
        continue;
      if (const auto found = polynomialOf(argument, x);
          found && llvm::equal(*found, form.argument, nearly))
        return b.unary(form.result, x);
    }
  }
  return decline("neither factor is a known gate of the other");
}

ReduceOp matchKeptReduction(Value value, Reduction kind) {
  auto op = value.getDefiningOp<ReduceOp>();
  return op && op.getKind() == kind && op.getKeepDims() && isConstant(op.getAxes()) &&
                 hasRank(op.getInput())
             ? op
             : nullptr;
}

Shape axesOf(ReduceOp op) {
  return resolveAxes(constantValue(op.getAxes()).toInts(), rankOf(op.getInput()));
}

/// The mean and the epsilon behind variance(x) + epsilon.
struct Moments {
  ReduceOp mean;
  double epsilon;

  Value standardize(Builder &b) {
    return b.make<NormalizeOp>(mean.getInput(), b.ints(axesOf(mean)), epsilon);
  }
};

std::optional<Moments> matchPaddedVariance(Value value) {
  if (!value)
    return std::nullopt;
  const Affine padded(value);
  ReduceOp variance = matchKeptReduction(padded.base, Reduction::Mean);
  if (!variance || padded.scale != 1)
    return std::nullopt;
  const Value squares = variance.getInput();
  BinaryOp difference = matchBinary(squares, Binary::SquaredDifference);
  if (const Value root = matchUnary(squares, Unary::Square))
    difference = matchBinary(root, Binary::Sub);
  ReduceOp mean = difference ? matchKeptReduction(difference.getRhs(), Reduction::Mean) : nullptr;
  if (!mean || mean.getInput() != difference.getLhs() || axesOf(mean) != axesOf(variance))
    return std::nullopt;
  return Moments{mean, padded.offset};
}

/// (x - mean) * rsqrt(variance + epsilon), or divided by the sqrt -> standardize(x)
Values recognizeStandardize(Builder &b, BinaryOp op) {
  const bool divides = matchBinary(op, Binary::Div);
  if (!isRealFloat(op) || (!divides && !matchBinary(op, Binary::Mul)))
    return decline("it is no product or quotient of floats");
  for (unsigned side = 0; side < (divides ? 1 : 2); ++side) {
    BinaryOp centred = matchBinary(op->getOperand(side), Binary::Sub);
    auto moments = matchPaddedVariance(
        matchUnary(op->getOperand(1 - side), divides ? Unary::Sqrt : Unary::Rsqrt));
    if (centred && moments && centred.getRhs() == moments->mean &&
        centred.getLhs() == moments->mean.getInput())
      return moments->standardize(b);
  }
  return decline("no factor is a centred tensor over its deviation");
}

/// The other factor of `product`, if it is `coefficient * factor * other`.
Value cofactor(const Product &product, double coefficient, Value factor) {
  if (product.coefficient != coefficient || product.factors.size() != 2 ||
      !llvm::is_contained(product.factors, factor))
    return {};
  return product.factors[product.factors[0] == factor ? 1 : 0];
}

/// x * s + (beta - mean * s) with s = rsqrt(variance + epsilon) * gamma, as Keras and
/// tf.nn.batch_normalization write it -> standardize(x) * gamma + beta
Values recognizeExpandedNorm(Builder &b, BinaryOp op) {
  BinaryOp scaled = matchBinary(op, Binary::Add) ? matchBinary(op.getLhs(), Binary::Mul) : nullptr;
  if (!scaled || !isRealFloat(op) || isConstant(scaled.getRhs()))
    return decline("it adds nothing to a computed product");
  const Value scale = scaled.getRhs();
  BinaryOp withGamma = matchBinary(scale, Binary::Mul);
  auto moments =
      matchPaddedVariance(matchUnary(withGamma ? withGamma.getLhs() : scale, Unary::Rsqrt));
  if (!moments || moments->mean.getInput() != scaled.getLhs())
    return decline("its scale is not the inverse deviation of its input");

  Value shift = op.getRhs();
  Value beta;
  double sign = -1;
  if (BinaryOp sum = matchBinary(shift, Binary::Add)) {
    shift = sum.getLhs();
    beta = sum.getRhs();
  } else if (BinaryOp difference = matchBinary(shift, Binary::Sub)) {
    shift = difference.getRhs();
    beta = difference.getLhs();
    sign = 1;
  }
  if (cofactor(Product(shift), sign, scale) != moments->mean)
    return decline("its shift is not the scaled mean");
  Value result = moments->standardize(b);
  if (withGamma)
    result = b.mul(result, withGamma.getRhs());
  return beta ? b.add(result, beta) : result;
}

/// e / sum(e) over the last axis, with e = exp(x) or exp(x - max(x)) -> softmax(x)
Values recognizeSoftmax(Builder &b, BinaryOp op) {
  Value logits = matchBinary(op, Binary::Div) ? matchUnary(op.getLhs(), Unary::Exp) : Value();
  ReduceOp total = logits ? matchKeptReduction(op.getRhs(), Reduction::Sum) : nullptr;
  if (!total || !isRealFloat(op) || total.getInput() != op.getLhs() ||
      axesOf(total) != Shape{rankOf(logits) - 1})
    return decline("it is not an exponential over its own sum along the last axis");
  if (BinaryOp shifted = matchBinary(logits, Binary::Sub))
    if (ReduceOp peak = matchKeptReduction(shifted.getRhs(), Reduction::Max);
        peak && peak.getInput() == shifted.getLhs() && axesOf(peak) == axesOf(total))
      logits = shifted.getLhs();
  return b.make<SoftmaxOp>(logits);
}

Value beforeReshapes(Value x) {
  while (auto reshape = x.getDefiningOp<ReshapeOp>())
    x = reshape.getInput();
  return x;
}

/// A transpose between two reshapes needs no axes of size 1, which JAX's vmap leaves many of.
Values dropUnitAxes(Builder &b, ReshapeOp op) {
  auto transpose = matchSole<TransposeOp>(op.getInput());
  auto inner = transpose ? matchSole<ReshapeOp>(transpose.getInput()) : nullptr;
  if (!inner || !isConstant(transpose.getOrder()) || !canReshapeLike(inner))
    return decline("no transpose of a reshape comes before it");
  const Shape shape = shapeOf(inner);
  const Shape kept = llvm::filter_to_vector<6>(
      iota(0, std::ssize(shape)), [&](int64_t axis) { return axis == 0 || shape[axis] != 1; });
  if (kept.size() == shape.size())
    return decline("it has no axes of size 1");
  Shape order;
  for (const int64_t axis : constantValue(transpose.getOrder()).toInts())
    if (llvm::is_contained(kept, axis))
      order.push_back(llvm::find(kept, axis) - kept.begin());
  return b.reshape(b.transpose(b.reshape(inner.getInput(), permute(shape, kept)), order),
                   op.getShape());
}

/// A softmax subtracts each row's maximum itself, in whatever shape the source took it.
Values dropShift(Builder &b, SoftmaxOp op) {
  BinaryOp shifted = matchBinary(op.getInput(), Binary::Sub);
  auto peak = shifted ? beforeReshapes(shifted.getRhs()).getDefiningOp<ReduceOp>() : nullptr;
  if (!peak || peak.getKind() != Reduction::Max || !hasRank(op) || !hasRank(peak.getInput()) ||
      !isConstant(peak.getAxes()))
    return decline("its input is not less a maximum");
  const Value x = beforeReshapes(shifted.getLhs());
  const Value peaks = shifted.getRhs();
  Shape rows = shapeOf(op);
  const int64_t length = std::exchange(rows.back(), 1);
  if (x != beforeReshapes(peak.getInput()) || axesOf(peak) != Shape{rankOf(peak.getInput()) - 1} ||
      length == kDynamic || dimOf(x, -1) != length || dimOf(peak.getInput(), -1) != length ||
      specOf(peaks).shape != rows || !canReshapeLike(op) ||
      Dims(shapeOf(op)).take_back(rankOf(shifted.getLhs())) != Dims(shapeOf(shifted.getLhs())) ||
      dimOf(shifted.getLhs(), -1) != length ||
      elementCount(Dims(shapeOf(op)).drop_back(rankOf(shifted.getLhs()))) != 1)
    return decline("the maximum is not of that tensor's last axis");
  return reshapeLike(b, b.make<SoftmaxOp>(x, op.getLog()), op);
}

/// Whether `condition` holds in the rows of `softmax` whose input is all -inf: as isnan(softmax),
/// or as not(any(not(input == -inf))).
bool findsMaskedRows(Value condition, SoftmaxOp softmax) {
  if (BinaryOp differs = matchBinary(condition, Binary::NotEqual))
    return differs.getLhs() == softmax && differs.getRhs() == softmax;
  const Value isSeen = matchUnary(condition, Unary::Not);
  ReduceOp rows =
      matchKeptReduction(isSeen ? isSeen : condition, isSeen ? Reduction::Any : Reduction::All);
  if (!rows || axesOf(rows) != Shape{rankOf(softmax) - 1})
    return false;
  const Value isMasked = isSeen ? matchUnary(rows.getInput(), Unary::Not) : rows.getInput();
  BinaryOp test = isMasked ? matchBinary(isMasked, Binary::Equal) : nullptr;
  return test && test.getLhs() == softmax.getInput() && uniformValue(test.getRhs()) == -kInfinity;
}

/// The guard that PyTorch puts after the softmax of attention -> one that looks at the mask alone.
Values guardByMask(Builder &b, SelectOp op) {
  auto softmax = op.getOnFalse().getDefiningOp<SoftmaxOp>();
  if (!softmax || softmax.getLog() || !hasRank(softmax) || uniformValue(op.getOnTrue()) != 0 ||
      specOf(op) != specOf(softmax) || !findsMaskedRows(op.getCondition(), softmax))
    return decline("it does not zero the masked rows of a softmax");
  if (isScores(softmax.getInput()))
    return softmax.getResult();
  BinaryOp sum = matchBinary(softmax.getInput(), Binary::Add);
  if (!sum || !isScores(sum.getLhs()))
    return decline("the softmax is not of finite scores and a mask");
  return softmaxUnderMask(b, sum.getLhs(), sum.getRhs());
}

} // namespace

void addRecognitionRules(Rules &rules) {
  rules.add<recognizeGated>();
  rules.add<recognizeStandardize>();
  rules.add<recognizeExpandedNorm>();
  rules.add<recognizeSoftmax>();
  rules.add<guardByMask>();
  rules.add<dropShift>();
  rules.add<dropUnitAxes>();
}

} // namespace lathe::nn
