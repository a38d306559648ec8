// The gamma function and its kin, and the inverse error function.
#include "Import/Formulas/Formula.h"
#include "Kernels/UnaryKind.h"

#include <numbers>

namespace lathe::nn {
namespace {

constexpr double kPi = std::numbers::pi;
/// B2, B4, ... B14
constexpr std::array kBernoulli{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6};
/// The asymptotic series hold from here on; smaller arguments are shifted up.
constexpr int kShift = 9;

bool isDouble(Expr x) { return dtypeOf(x.value) == DType::F64; }

/// x, x + 1, ... along a new last axis.
Expr shifted(Expr x) { return x.expand(-1) + upTo(*x.b, x.b->index(kShift), dtypeOf(x.value)); }

/// The sum over k of kBernoulli[k] * weight(2k + 2) / x^(2k).
Expr bernoulliSeries(Expr x, function_ref<double(double)> weight) {
  SmallVector<double> coefficients;
  for (size_t k = isDouble(x) ? kBernoulli.size() : 3; k-- > 0;)
    coefficients.push_back(kBernoulli[k] * weight(2.0 * static_cast<double>(k) + 2));
  return polynomial(1 / (x * x), coefficients);
}

/// pi times the distance to the nearest integer, which keeps sines of large arguments exact.
Expr reducedAngle(Expr x) { return (x - x.apply(Unary::Round)) * kPi; }

Expr logGammaOfPositive(Expr x) {
  const Expr stirling = (x - 0.5) * (log(x) - 1) + (std::log(2 * kPi) - 1) / 2 +
                        bernoulliSeries(x, [](double n) { return 1 / (n * (n - 1)); }) / x;
  // The zeros at 1 and 2 are factored out, to keep the precision beside them.
  const Expr smooth = approximate(x, 0, kShift, [](double t) { return std::lgamma(t + 3); });
  const Expr nearZeros = (x - 1) * (x - 2) * approximate(x, 0.5, 2.5, [](double t) {
                           return std::lgamma(t) / ((t - 1) * (t - 2));
                         });
  return (x >= kShift)
      .choose(stirling, (abs(x - 1.5) <= 1).choose(nearZeros, smooth - log(x * (x + 1) * (x + 2))));
}

Expr logGamma(Expr x) {
  const Expr mirrored = x <= 0;
  const Expr result = logGammaOfPositive(mirrored.choose(1 - x, x));
  return mirrored.choose(std::log(kPi) - log(abs(sin(reducedAngle(x)))) - result, result);
}

Expr digamma(Expr x) {
  const Expr mirrored = x <= 0;
  const Expr z = mirrored.choose(1 - x, x);
  const Expr far = z + kShift;
  const Expr result = log(far) - 0.5 / far -
                      bernoulliSeries(far, [](double n) { return 1 / n; }) / (far * far) -
                      (1 / shifted(z)).sum(-1);
  const Expr angle = reducedAngle(x);
  return mirrored.choose(equal(angle, 0.0).choose(NAN, result - kPi * cos(angle) / sin(angle)),
                         result);
}

/// Hurwitz's, by Euler-Maclaurin summation.
Expr zetaOfPositive(Expr s, Expr q) {
  const Expr far = q + kShift;
  Expr tail = far / (s - 1) + 0.5;
  Expr term = s / far / 2;
  for (double n = 2; const double bernoulli : kBernoulli) {
    tail = tail + term * bernoulli;
    term = term * ((s + (n - 1)) / far) * ((s + n) / far) / ((n + 1) * (n + 2));
    n += 2;
  }
  const Expr sum =
      shifted(q).apply(Binary::Pow, -s.expand(-1)).sum(-1) + tail * far.apply(Binary::Pow, -s);
  return (s < 1).choose(NAN, sum);
}

/// Below 0, the terms before the first positive one are those of another series, mirrored.
Expr zeta(Expr s, Expr q) {
  const Expr part = q - floor(q);
  const Expr mirrored = zetaOfPositive(s, 1 - part) - zetaOfPositive(s, 1 - min(q, 0.0));
  return zetaOfPositive(s, (q < 0).choose(part, q)) +
         (q < 0).choose(s.with(-1).apply(Binary::Pow, s) * mirrored, 0.0);
}

Expr polygamma(Expr n, Expr x) {
  const Expr sign = n.apply(Binary::FloorMod, 2.0) * 2 - 1;
  return equal(n, 0.0).choose(digamma(x), sign * exp(logGammaOfPositive(n + 1)) * zeta(n + 1, x));
}

/// The iterations after which a series or a fraction with parameter `a` has converged.
Value iterationsFor(Expr a) {
  const Expr largest = a.with(a.b->reduce(Reduction::Max, a, iota(0, rankOf(a))));
  return min(sqrt(max(largest, 0.0)) * 10 + (isDouble(a) ? 200 : 60), 1e5).as(DType::I32);
}

/// 1 / (d(0) + n(1) / (d(1) + n(2) / ...)), from the back. `term(k)` gives n(k) and d(k - 1).
Expr continuedFraction(Expr zeros, Value iterations,
                       function_ref<std::pair<Expr, Expr>(Expr)> term) {
  Builder &b = *zeros.b;
  return 1 /
         zeros.with(repeat(b, iterations, (zeros + 1).value, [&](Expr i, ValueRange now) -> Values {
           const auto [numerator, denominator] =
               term((Expr(b, iterations) - i).as(dtypeOf(zeros.value)));
           return denominator + numerator / zeros.with(now[0]);
         })[0]);
}

/// The regularized incomplete gamma function, or its complement.
template <bool Upper>
Expr incompleteGamma(Expr a, Expr x) {
  Builder &b = *a.b;
  const Expr zeros = a.with(b.fillLike(a + x, 0));
  const Expr iterations(b, iterationsFor(a));
  const Expr front = exp(a * log(x) - x - logGammaOfPositive(a));
  const Expr series(b, repeat(b, iterations, zeros.value, [&](Expr i, ValueRange now) -> Values {
                      return 1 + a.with(now[0]) * x / (a + (iterations - i).as(dtypeOf(a.value)));
                    })[0]);
  const Expr lower = front / a * series;
  const Expr upper = front * continuedFraction(zeros, iterations, [&](Expr k) {
                       return std::pair(k * (a - k), x - a + k * 2 - 1);
                     });
  const Expr result = (x < a + 1).choose(Upper ? 1 - lower : lower, Upper ? upper : 1 - upper);
  return ((a <= 0) | (x < 0)).choose(NAN, result);
}

Expr incompleteBeta(Expr alpha, Expr beta, Expr position) {
  const Expr mirrored = position > (alpha + 1) / (alpha + beta + 2);
  const Expr a = mirrored.choose(beta, alpha);
  const Expr c = mirrored.choose(alpha, beta);
  const Expr x = mirrored.choose(1 - position, position);
  const Expr front = exp(a * log(x) + c * (-x).apply(Unary::Log1p) + logGammaOfPositive(a + c) -
                         logGammaOfPositive(a) - logGammaOfPositive(c)) /
                     a;
  const Expr result =
      front * continuedFraction(x.with(x.b->fillLike(x, 0)), iterationsFor(max(a, c)), [&](Expr k) {
        const Expr m = floor(k * 0.5);
        const Expr numerator = equal(m * 2, k).choose(m * (c - m), -(a + m) * (a + c + m));
        return std::pair(numerator * x / ((a + k - 1) * (a + k)), x.with(1.0));
      });
  return ((a <= 0) | (c <= 0)).choose(NAN, mirrored.choose(1 - result, result));
}

/// The z >= 0 with log(erfc(z)) = -u^2.
double inverseOfLogErfc(double u) {
  double low = 0;
  double high = 27;
  for (int i = 0; i < 80; ++i)
    (std::log(std::erfc((low + high) / 2)) > -u * u ? low : high) = (low + high) / 2;
  return low;
}

/// The z >= 0 with erf(z) = `size`, where `tail` is 1 - size.
Expr inverseErf(Expr size, Expr tail) {
  const Expr central =
      size * approximate(size * size, 0, 0.5, [](double square) {
        return inverseOfLogErfc(std::sqrt(-std::log1p(-std::sqrt(square)))) / std::sqrt(square);
      });
  const Expr u = sqrt(-log(tail));
  const Expr outer = u * approximate(log(u), 0, std::log(isDouble(u) ? 26.0 : 10.5), [](double t) {
                       return inverseOfLogErfc(std::exp(t)) / std::exp(t);
                     });
  return (size < 0.7).choose(central, outer);
}

Expr erfinv(Expr x) { return sign(x) * inverseErf(abs(x), 1 - abs(x)); }

Expr ndtri(Expr p) {
  const Expr centred = p * 2 - 1;
  return sign(centred) * std::numbers::sqrt2 * inverseErf(abs(centred), min(p, 1 - p) * 2);
}

} // namespace

void addGammaFormulas(FormulaTable &rows) {
  rows.add("Lgamma", lowerFormula<logGamma>);
  rows.add("Digamma", lowerFormula<digamma>);
  rows.add("Zeta", lowerFormula<zeta>);
  rows.add("Polygamma", lowerFormula<polygamma>);
  rows.add("Igamma", lowerFormula<incompleteGamma<false>>);
  rows.add("Igammac", lowerFormula<incompleteGamma<true>>);
  rows.add("Betainc", lowerFormula<incompleteBeta>);
  rows.add("Erfinv", lowerFormula<erfinv>);
  rows.add("Ndtri", lowerFormula<ndtri>);
}

} // namespace lathe::nn
