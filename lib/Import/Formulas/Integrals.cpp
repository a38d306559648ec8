// Functions that are defined by integrals, fitted to their series.
#include "Import/Formulas/Formula.h"
#include "Kernels/UnaryKind.h"

#include <numbers>

namespace lathe::nn {
namespace {

constexpr double kPi = std::numbers::pi;
using Complex = std::complex<double>;

/// The sum of z^k / (k! (2k + 1)), which is the mean of exp(z t^2) over [0, 1].
Complex meanOfGaussian(Complex z) {
  Complex sum = 1;
  Complex power = 1;
  for (int k = 1; k < 200; ++k)
    sum += (power *= z / static_cast<double>(k)) / (2.0 * k + 1);
  return sum;
}

/// exp(z^2) erfc(z) sqrt(pi), by Laplace's continued fraction, for z with a positive real part.
Complex scaledErfc(Complex z) {
  Complex tail = z;
  for (int k = 2000; k > 0; --k)
    tail = z + 0.5 * k / tail;
  return 1.0 / tail;
}

/// The sum of the terms 1, ratio(1), ratio(1) ratio(2)... for as long as they shrink.
double shrinkingSum(function_ref<double(double)> ratio) {
  double sum = 1;
  for (double term = 1, k = 1; ratio(k) < 1 && term > 1e-18; ++k)
    sum += term *= ratio(k);
  return sum;
}

Expr dawson(Expr x) {
  constexpr double kReach = 4;
  auto overX = [](double square) {
    return square < 40 ? meanOfGaussian(square).real() * std::exp(-square)
                       : shrinkingSum([&](double k) { return (k - 0.5) / square; }) / (2 * square);
  };
  const Expr near = x * approximate(abs(x), 0, kReach, [&](double t) { return overX(t * t); });
  const Expr far = approximate(1 / (x * x), 0, 1 / (kReach * kReach),
                               [&](double w) { return overX(1 / w) / w; }) /
                   x;
  return (abs(x) < kReach).choose(near, far);
}

Expr exponentialIntegral(Expr x) {
  constexpr double kReach = 8;
  const Expr near = log(x) + exp(x * 0.5) * approximate(x, 0, kReach, [](double t) {
                               return (std::expint(t) - std::log(t)) * std::exp(-t / 2);
                             });
  const Expr far = exp(x) / x * approximate(1 / x, 0, 1 / kReach, [](double w) {
                     return w > 1.0 / 40 ? std::expint(1 / w) * std::exp(-1 / w) / w
                                         : shrinkingSum([&](double k) { return k * w; });
                   });
  return (x < kReach).choose(near, far);
}

/// The real or the imaginary part of the integral of exp(i pi t^2 / 2) from 0 to x.
template <bool Sine>
Expr fresnel(Expr x) {
  constexpr double kReach = 1.6;
  const Expr square = x * x;
  const Expr near = (Sine ? x * square : x) *
                    approximate(square * square, 0, std::pow(kReach, 4), [](double fourth) {
                      const Complex mean = meanOfGaussian({0, kPi / 2 * std::sqrt(fourth)});
                      return Sine ? mean.imag() / std::sqrt(fourth) : mean.real();
                    });
  // What is left of the integral beyond x is a smooth amplitude times exp(i pi x^2 / 2) / x.
  auto amplitude = [](double w) {
    return Complex(0.5, 0.5) * scaledErfc(Complex(0.5, -0.5) * std::sqrt(kPi) / w) /
           (w * std::sqrt(kPi));
  };
  const Expr real =
      approximate(1 / abs(x), 0, 1 / kReach, [&](double w) { return amplitude(w).real(); });
  const Expr imaginary =
      approximate(1 / abs(x), 0, 1 / kReach, [&](double w) { return amplitude(w).imag(); });
  const Expr angle = square * (kPi / 2);
  const Expr rest = Sine ? real * sin(angle) + imaginary * cos(angle)
                         : real * cos(angle) - imaginary * sin(angle);
  return (abs(x) < kReach).choose(near, sign(x) * 0.5 - rest / x);
}

/// Li2(1 - x). Inversion and reflection bring the series' argument into [0, 1/2].
Expr spence(Expr x) {
  const Expr y = min(x, 1 / x);
  const Expr small = min(y, 1 - y);
  const Expr series =
      small * approximate(small, 0, 0.5, [](double t) {
        return shrinkingSum([&](double k) { return t * k * k / ((k + 1) * (k + 1)); });
      });
  const Expr reflected =
      kPi * kPi / 6 - equal(y, 0.0).choose(0.0, log(y) * (-y).apply(Unary::Log1p)) - series;
  const Expr value = (y < 0.5).choose(reflected, series);
  return (x > 1).choose(-value - log(x) * log(x) * 0.5, value);
}

} // namespace

void addIntegralFormulas(FormulaTable &rows) {
  rows.add("Dawsn", lowerFormula<dawson>);
  rows.add("Expint", lowerFormula<exponentialIntegral>);
  rows.add("FresnelCos", lowerFormula<fresnel<false>>);
  rows.add("FresnelSin", lowerFormula<fresnel<true>>);
  rows.add("Spence", lowerFormula<spence>);
}

} // namespace lathe::nn
