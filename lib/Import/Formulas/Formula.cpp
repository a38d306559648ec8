#include "Import/Formulas/Formula.h"

#include <numbers>

namespace lathe::nn {

namespace {

Values lowerNextAfter(Builder &b, Node &n) {
  const Expr x(b, n[0]);
  const Expr y(b, n[1]);
  const Expr bits(b, bitcast(b, x, integerOf(x, DType::I8)));
  auto asFloat = [&](Expr pattern) { return x.with(bitcast(b, pattern, dtypeOf(n[0]))); };
  const Expr tiniest = asFloat(bits.with(1.0));
  const Expr moved = asFloat(equal(y > x, x > 0).choose(bits + 1, bits - 1));
  return ((x < y) | (x > y))
      .choose(equal(x, 0.0).choose((y > 0).choose(tiniest, -tiniest), moved),
              equal(x, y).choose(y, x + y));
}

} // namespace

const FormulaTable &formulas() {
  static const FormulaTable table = [] {
    FormulaTable rows;
    rows.add("NextAfter", lowerNextAfter);
    addBesselFormulas(rows);
    addGammaFormulas(rows);
    addIntegralFormulas(rows);
    addLinearAlgebraFormulas(rows);
    addTrigonometricFormulas(rows);
    return rows;
  }();
  return table;
}

Expr approximate(Expr x, double low, double high, function_ref<double(double)> function) {
  constexpr int kNodes = 48;
  const double middle = (low + high) / 2;
  const double radius = (high - low) / 2;
  std::vector<double> coefficients(kNodes);
  double largest = 0;
  for (int node = 0; node < kNodes; ++node) {
    const double angle = std::numbers::pi * (node + 0.5) / kNodes;
    const double value = function(middle + radius * std::cos(angle));
    largest = std::max(largest, std::abs(value));
    for (int k = 0; k < kNodes; ++k)
      coefficients[k] += 2 * value * std::cos(k * angle) / kNodes;
  }
  const double negligible = largest * (dtypeOf(x.value) == DType::F64 ? 1e-14 : 2e-8);
  while (coefficients.size() > 2 && std::abs(coefficients.back()) < negligible)
    coefficients.pop_back();

  // Clenshaw's recurrence.
  const Expr t = (clamp(x, low, high) - middle) * (1 / radius);
  const Expr twice = t * 2;
  Expr next = x.with(coefficients.back());
  Expr afterNext = x.with(0.0);
  for (size_t k = coefficients.size() - 2; k > 0; --k)
    afterNext = std::exchange(next, twice * next - afterNext + coefficients[k]);
  return t * next - afterNext + coefficients[0] / 2;
}

} // namespace lathe::nn
