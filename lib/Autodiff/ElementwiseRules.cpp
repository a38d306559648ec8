#include "Autodiff/Rules.h"
#include "Dialect/NN/Build/Derivatives.h"
#include "Dialect/NN/Build/Functions.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Import/Importer.h"
#include "Kernels/UnaryKind.h"

#include <numbers>

namespace lathe::autodiff {
namespace {

using namespace nn;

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
    if (const auto gradient = functionOf(op.getKind()).gradient)
      s.give(0, keepingZeros(s, gradient(s.g(), s.x(), s.y())));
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
