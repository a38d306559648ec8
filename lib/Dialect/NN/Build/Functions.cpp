#include "Dialect/NN/Build/Functions.h"

#include "Dialect/NN/Build/Derivatives.h"

#include <numbers>

// A kind that is left out here must not build.
#pragma clang diagnostic error "-Wswitch"

namespace lathe::nn {
namespace {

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

Expr geluTanh(Expr x) {
  const double scale = std::sqrt(2 / std::numbers::pi);
  return x * (x * (x * x * (2 * scale * 0.044715) + 2 * scale)).apply(Unary::Logistic);
}

Expr negative(Expr x) { return 0.0 - x; }
Expr square(Expr x) { return x * x; }
Expr same(Expr x) { return x; }

template <Unary Kind>
UnaryFunction clamping(Expr (*gradient)(Expr, Expr, Expr)) {
  return {.gradient = gradient,
          .decomposition =
              [](Expr x) {
                const Interval range = *clampOf(Kind);
                const Expr floored = max(x, range.low);
                return range.high == kInfinity ? floored : min(floored, range.high);
              },
          .needed = *clampOf(Kind)};
}

} // namespace

#define GRADIENT(formula) .gradient = [](Expr g, Expr x, Expr y) -> Expr { return formula; }
#define DECOMPOSITION(formula) .decomposition = [](Expr x) -> Expr { return formula; }
#define IN_INTEGERS(formula) .inIntegers = [](Expr x) -> Expr { return formula; }

UnaryFunction functionOf(Unary kind) {
  using enum Unary;
  // clang-format off
  switch (kind) {
  case Abs: return {GRADIENT(g * sign(x)),
                    DECOMPOSITION(isUnsigned(dtypeOf(x)) ? x : max(x, negate(*x.b, x)))};
  case Neg: return {GRADIENT(-g), .decomposition = negative, .inIntegers = negative};
  case Square: return {GRADIENT(g * (x * 2)), .decomposition = square, .inIntegers = square};
  case Sqrt: return {GRADIENT(sqrtGradient(y, g))};
  case Rsqrt: return {GRADIENT(rsqrtGradient(y, g)), DECOMPOSITION(1 / sqrt(x))};
  case Exp: return {GRADIENT(g * y)};
  case Expm1: return {GRADIENT(g * exp(x))};
  case Log: return {GRADIENT(g / x)};
  case Log1p: return {GRADIENT(g / (x + 1))};
  case Sin: return {GRADIENT(g * cos(x))};
  case Cos: return {GRADIENT(-(g * sin(x)))};
  case Tanh: return {GRADIENT(tanhGradient(y, g)), .needed = {-5, 5}};
  case Logistic: return {GRADIENT(sigmoidGradient(y, g)), .needed = {-10, 10}};
  case Erf: return {GRADIENT(g * erfSlope(x))};
  case Erfc: return {GRADIENT(-(g * erfSlope(x)))};
  case Softplus: return {GRADIENT(softplusGradient(g, x)),
                         DECOMPOSITION(x.apply(Relu) + exp(-abs(x)).apply(Log1p))};
  case Softsign: return {GRADIENT(g / square(abs(x) + 1)), DECOMPOSITION(x / (abs(x) + 1)),
                         IN_INTEGERS(x * square((abs(x) + 1).apply(Rsqrt)))};
  case Elu: return {GRADIENT(eluGradient(g, y)),
                    DECOMPOSITION((x < 0).choose(x.apply(Expm1), x)), .needed = {.low = -13}};
  case Gelu: return {GRADIENT(g * geluSlope(x)),
                     DECOMPOSITION(x * 0.5 * (x * (-1 / std::numbers::sqrt2)).apply(Erfc)),
                     .needed = {.low = -5}};
  case GeluTanh: return {GRADIENT(g * geluTanhSlope(x)), .decomposition = geluTanh,
                         .needed = {.low = -5}};
  case Swish: return {GRADIENT(g * (y + x.apply(Logistic) * (1 - y))),
                      DECOMPOSITION(x * x.apply(Logistic)), .needed = {.low = -13}};
  case HardSwish: return {GRADIENT((x <= -3).choose(0.0, (x < 3).choose(g * (x / 3 + 0.5), g))),
                          DECOMPOSITION(x * (x + 3).apply(Relu6) * (1.0 / 6)), .needed = {.low = -3}};
  case Relu: return clamping<Relu>([](Expr g, Expr, Expr y) { return reluGradient(g, y); });
  case Relu6: return clamping<Relu6>([](Expr g, Expr, Expr y) { return relu6Gradient(g, y); });
  case ReluN1To1:
    return clamping<ReluN1To1>([](Expr g, Expr, Expr y) { return (abs(y) < 1).choose(g, 0.0); });
  case Relu0To1:
    return clamping<Relu0To1>([](Expr g, Expr, Expr y) { return ((y > 0) & (y < 1)).choose(g, 0.0); });
  case Real: return {GRADIENT(g), .decomposition = same};
  case Imag: return {.gradient = nullptr, DECOMPOSITION(x.with(x.b->fillLike(x, 0)))};
  case Sign: return {.gradient = nullptr,
                     DECOMPOSITION((0.0 < x).as(dtypeOf(x)) - (x < 0).as(dtypeOf(x)))};
  case Floor: case Ceil: case Round: case Not: return {.gradient = nullptr};
  }
  // clang-format on
  throw InternalError("an unknown function");
}

} // namespace lathe::nn
