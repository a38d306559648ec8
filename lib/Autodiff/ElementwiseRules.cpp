#include "Autodiff/Rules.h"
#include "Dialect/NN/Build/Derivatives.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Import/Importer.h"
#include "Kernels/UnaryKind.h"

#include <numbers>

namespace lathe::autodiff {
namespace {

using namespace nn;

Expr erfSlope(Expr x) { return exp(-(x * x)) * (2 * std::numbers::inv_sqrtpi); }

Expr geluSlope(Expr x) {
  const Expr scaled = x * (-1 / std::numbers::sqrt2);
  return (scaled.apply(Unary::Erfc) - scaled * erfSlope(scaled)) * 0.5;
}

/// The function is x * logistic(u), with u = scale * (x + cubic * x^3).
Expr geluTanhSlope(Expr x) {
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  const double cubic = 0.044715;
  const Expr gate = (x * (x * x * (scale * cubic) + scale)).apply(Unary::Logistic);
  return gate + sigmoidGradient(gate, x * (x * x * (3 * scale * cubic) + scale));
}

/// Null where the function is a staircase.
Value unaryGradient(Unary kind, Expr g, Expr x, Expr y) {
  // clang-format off
  switch (kind) {
  case Unary::Abs:       return g * sign(x);
  case Unary::Neg:       return -g;
  case Unary::Square:    return g * (x * 2);
  case Unary::Sqrt:      return sqrtGradient(y, g);
  case Unary::Rsqrt:     return rsqrtGradient(y, g);
  case Unary::Exp:       return g * y;
  case Unary::Expm1:     return g * exp(x);
  case Unary::Log:       return g / x;
  case Unary::Log1p:     return g / (x + 1);
  case Unary::Sin:       return g * cos(x);
  case Unary::Cos:       return -(g * sin(x));
  case Unary::Tanh:      return tanhGradient(y, g);
  case Unary::Logistic:  return sigmoidGradient(y, g);
  case Unary::Erf:       return g * erfSlope(x);
  case Unary::Erfc:      return -(g * erfSlope(x));
  case Unary::Softplus:  return softplusGradient(g, x);
  case Unary::Elu:       return eluGradient(g, y);
  case Unary::Gelu:      return g * geluSlope(x);
  case Unary::GeluTanh:  return g * geluTanhSlope(x);
  case Unary::Swish:     return g * (y + x.apply(Unary::Logistic) * (1 - y));
  case Unary::HardSwish: return (x <= -3).choose(0.0, (x < 3).choose(g * (x / 3 + 0.5), g));
  case Unary::Relu:      return reluGradient(g, y);
  case Unary::Relu6:     return relu6Gradient(g, y);
  case Unary::ReluN1To1: return (abs(y) < 1).choose(g, 0.0);
  case Unary::Relu0To1:  return ((y > 0) & (y < 1)).choose(g, 0.0);
  case Unary::Real:      return g;
  case Unary::Sign:
  case Unary::Floor:
  case Unary::Ceil:
  case Unary::Round:
  case Unary::Imag:      return {};
  case Unary::Not:       break;
  }
  // clang-format on
  fail("it has no gradient");
}

/// For the functions of a complex number that are not holomorphic; null for the others.
Value partGradient(Unary kind, Expr g, Expr x) {
  const DType dtype = dtypeOf(x.value);
  switch (kind) {
  case Unary::Real:
    return g.as(dtype);
  case Unary::Imag:
    return g.with(0.0).apply(Binary::Complex, g);
  case Unary::Abs:
    return x * (abs(x) > 0).choose(g / abs(x), 0.0).as(dtype);
  default:
    return {};
  }
}

/// What a select drops has the gradient 0, even where its slope is infinite.
Value keepingZeros(const RuleContext &s, Value gradient) {
  return s.isBesideSelect && gradient != s.incoming[0]
             ? s.b.select(equal(s.g(), 0.0), 0.0, gradient)
             : gradient;
}

void unaryRule(RuleContext &s, UnaryOp op) {
  if (isComplex(dtypeOf(op.getInput())))
    if (const Value gradient = partGradient(op.getKind(), s.g(), s.x()))
      return s.give(0, gradient);
  s.holomorphic([&] {
    if (const Value gradient = unaryGradient(op.getKind(), s.g(), s.x(), s.y()))
      s.give(0, keepingZeros(s, gradient));
  });
}

Expr powerGradient(bool byBase, Expr g, Expr base, Expr exponent, Expr y) {
  // The guards keep 0 * infinity out of the gradients of x^0 and 0^x.
  if (byBase)
    return g * exponent * base.apply(Binary::Pow, equal(exponent, 0.0).choose(1.0, exponent - 1));
  const Expr hasNoLog = isComplex(dtypeOf(base.value)) ? equal(base, 0.0) : base <= 0;
  return g * y * log(hasNoLog.choose(1.0, base));
}

/// By `u`, the first operand, or else by `v`. Null where the function is a staircase.
Value binaryGradient(Binary kind, bool byFirst, Expr g, Expr u, Expr v, Expr y) {
  auto toWinner = [&](Expr firstWins) {
    return byFirst ? firstWins.choose(g, 0.0) : firstWins.choose(0.0, g);
  };
  // clang-format off
  switch (kind) {
  case Binary::Add:      return g;
  case Binary::Sub:      return byFirst ? g : -g;
  case Binary::Mul:      return g * (byFirst ? v : u);
  case Binary::Div:      return byFirst ? g / v : -(g * (y / v));
  case Binary::Rem:
  case Binary::FloorMod: return byFirst ? g : g * ((y - u) / v).apply(Unary::Round);
  case Binary::FloorDiv: return {};
  case Binary::Pow:      return powerGradient(byFirst, g, u, v, y);
  case Binary::Max:      return toWinner(u >= v);
  case Binary::Min:      return toWinner(u <= v);
  case Binary::SquaredDifference: return g * (u - v) * (byFirst ? 2 : -2);
  case Binary::Atan2:    return g * (byFirst ? v : -u) / (u * u + v * v);
  case Binary::Prelu:    return byFirst ? (u > 0).choose(g, g * v) : g * min(u, 0.0);
  case Binary::Complex:  return g.apply(byFirst ? Unary::Real : Unary::Imag);
  default:               fail("it has no gradient");
  }
  // clang-format on
}

void binaryRule(RuleContext &s, BinaryOp op) {
  auto rule = [&] {
    const Expr g = s.before(op.getActivation());
    // Where the activation changes the result, no gradient is left for that to matter.
    for (const unsigned i : {0, 1})
      if (s.wants(i))
        if (const Value gradient = binaryGradient(op.getKind(), i == 0, g, s.x(0), s.x(1), s.y()))
          s.giveBroadcast(i, keepingZeros(s, gradient));
  };
  if (llvm::is_contained({Binary::Add, Binary::Sub, Binary::Complex}, op.getKind()))
    rule();
  else
    s.holomorphic(rule);
}

void selectRule(RuleContext &s) {
  if (s.wants(1))
    s.giveBroadcast(1, s.x().choose(s.g(), 0.0));
  if (s.wants(2))
    s.giveBroadcast(2, s.x().choose(0.0, s.g()));
}

void castRule(RuleContext &s) {
  if (s.op->hasAttr(kHasCustomGradient))
    mlir::emitWarning(mlir::UnknownLoc::get(s.op->getContext()),
                      "a tf.custom_gradient is not followed: its forward ops are differentiated");
  if (isDifferentiable(s.x()) && !s.op->hasAttr(kStopsGradient))
    s.give(0, s.g().as(dtypeOf(s.x().value)));
}

void dequantizeRule(RuleContext &s) {
  LATHE_REQUIRE(isDifferentiable(s.x()), "it has no gradient; use the float model");
  castRule(s);
}

} // namespace

void addElementwiseRules(Rules &rules) {
  rules.add(unaryRule);
  rules.add(binaryRule);
  rules.addFor<SelectOp>(selectRule);
  rules.addFor<CastOp>(castRule);
  rules.addFor<DequantizeOp>(dequantizeRule);
}

} // namespace lathe::autodiff
