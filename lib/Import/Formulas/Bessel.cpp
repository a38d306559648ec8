// Bessel functions of order 0 and 1. Near 0 and far out, each is a smooth function times a known
// factor, and the smooth function is fitted to the standard library's values.
#include "Import/Formulas/Formula.h"

#include <numbers>

namespace lathe::nn {
namespace {

constexpr double kPi = std::numbers::pi;

/// Hankel's series, the sum of a_k z^k, which is exact to the last bit for |z| < 1/40.
std::complex<double> hankelSeries(int order, std::complex<double> z) {
  std::complex<double> sum = 1;
  std::complex<double> term = 1;
  for (int k = 1; k < 20; ++k)
    sum += term *= z * (4.0 * order * order - (2 * k - 1) * (2 * k - 1)) / (8.0 * k);
  return sum;
}
constexpr double kHankelReach = 1.0 / 40;

/// x^Order times a smooth function of x^2, up to `reach`.
template <int Order>
Expr nearZero(Expr x, double reach, function_ref<double(double)> function) {
  const Expr even = approximate(x * x, 0, reach * reach, [&](double square) {
    return function(std::sqrt(square)) / std::pow(std::sqrt(square), Order);
  });
  return Order == 0 ? even : even * x;
}

template <int Order>
Expr scaledI(Expr x) {
  constexpr double kReach = 8;
  const Expr z = abs(x);
  const Expr near = approximate(z, 0, kReach, [](double t) {
    return std::cyl_bessel_i(Order, t) * std::exp(-t) / std::pow(t / (1 + t), Order);
  });
  const Expr far =
      approximate(1 / z, 0, 1 / kReach,
                  [](double w) {
                    return w < kHankelReach
                               ? hankelSeries(Order, -w).real() / std::sqrt(2 * kPi)
                               : std::cyl_bessel_i(Order, 1 / w) * std::exp(-1 / w) / std::sqrt(w);
                  }) /
      sqrt(z);
  return Order == 0 ? (z < kReach).choose(near, far)
                    : (z < kReach).choose(near * x / (1 + z), far * sign(x));
}

template <int Order>
Expr besselI(Expr x) {
  const Expr root = exp(abs(x) * 0.5);
  return scaledI<Order>(x) * root * root;
}

template <int Order>
Expr scaledK(Expr x) {
  constexpr double kReach = 2;
  constexpr double kSign = Order == 0 ? -1 : 1;
  auto first = [](double t) { return std::cyl_bessel_i(Order, t); };
  const Expr rest = approximate(x * x, 0, kReach * kReach, [&](double square) {
    const double t = std::sqrt(square);
    return (std::cyl_bessel_k(Order, t) - kSign * std::log(t) * first(t)) * std::pow(t, Order);
  });
  const Expr near =
      kSign * log(x) * nearZero<Order>(x, kReach, first) + (Order == 0 ? rest : rest / x);
  const Expr far =
      approximate(1 / x, 0, 1 / kReach,
                  [](double w) {
                    return w < kHankelReach
                               ? hankelSeries(Order, w).real() * std::sqrt(kPi / 2)
                               : std::cyl_bessel_k(Order, 1 / w) * std::exp(1 / w) / std::sqrt(w);
                  }) /
      sqrt(x);
  return equal(x, 0.0).choose(kInfinity, (x < kReach).choose(near * exp(x), far));
}

template <int Order>
Expr besselK(Expr x) {
  return scaledK<Order>(x) * exp(-x);
}

constexpr double kWaveReach = 6;

/// J and Y far out: the real and the imaginary part of a smooth amplitude times exp(ix) / sqrt(x).
template <int Order>
std::pair<Expr, Expr> waves(Expr x) {
  auto amplitude = [](double w) {
    if (w < kHankelReach)
      return hankelSeries(Order, {0, w}) *
             std::polar(std::sqrt(2 / kPi), -kPi * (2 * Order + 1) / 4);
    return std::complex(std::cyl_bessel_j(Order, 1 / w), std::cyl_neumann(Order, 1 / w)) *
           std::polar(1 / std::sqrt(w), -1 / w);
  };
  const Expr real =
      approximate(1 / x, 0, 1 / kWaveReach, [&](double w) { return amplitude(w).real(); });
  const Expr imaginary =
      approximate(1 / x, 0, 1 / kWaveReach, [&](double w) { return amplitude(w).imag(); });
  return {(real * cos(x) - imaginary * sin(x)) / sqrt(x),
          (real * sin(x) + imaginary * cos(x)) / sqrt(x)};
}

template <int Order>
Expr besselJ(Expr x) {
  const Expr far = waves<Order>(abs(x)).first;
  return (abs(x) < kWaveReach)
      .choose(nearZero<Order>(x, kWaveReach, [](double t) { return std::cyl_bessel_j(Order, t); }),
              Order == 0 ? far : far * sign(x));
}

template <int Order>
Expr besselY(Expr x) {
  const Expr rest = approximate(x * x, 0, kWaveReach * kWaveReach, [](double square) {
    const double t = std::sqrt(square);
    return (std::cyl_neumann(Order, t) - 2 / kPi * std::log(t) * std::cyl_bessel_j(Order, t)) *
           std::pow(t, Order);
  });
  const Expr near = 2 / kPi * log(x) * besselJ<Order>(x) + (Order == 0 ? rest : rest / x);
  return equal(x, 0.0).choose(-kInfinity, (x < kWaveReach).choose(near, waves<Order>(x).second));
}

template <int Order>
void addOrder(FormulaTable &rows) {
  rows.add(cat("BesselI", Order), lowerFormula<besselI<Order>>);
  rows.add(cat("BesselI", Order, "e"), lowerFormula<scaledI<Order>>);
  rows.add(cat("BesselK", Order), lowerFormula<besselK<Order>>);
  rows.add(cat("BesselK", Order, "e"), lowerFormula<scaledK<Order>>);
  rows.add(cat("BesselJ", Order), lowerFormula<besselJ<Order>>);
  rows.add(cat("BesselY", Order), lowerFormula<besselY<Order>>);
}

} // namespace

void addBesselFormulas(FormulaTable &rows) {
  addOrder<0>(rows);
  addOrder<1>(rows);
}

} // namespace lathe::nn
