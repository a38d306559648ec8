// Trigonometric and hyperbolic functions, in forms that neither overflow nor cancel.
#include "Import/Formulas/Formula.h"
#include "Kernels/UnaryKind.h"

#include <numbers>

namespace lathe::nn {
namespace {

Expr log1p(Expr x) { return x.apply(Unary::Log1p); }
Expr otherLeg(Expr x) { return sqrt((1 - x) * (1 + x)); }

Expr tangent(Expr x) { return sin(x) / cos(x); }
Expr arcTangent(Expr x) { return x.apply(Binary::Atan2, 1.0); }
Expr arcSine(Expr x) { return x.apply(Binary::Atan2, otherLeg(x)); }
Expr arcCosine(Expr x) { return otherLeg(x).apply(Binary::Atan2, x); }

Expr hyperbolicCosine(Expr x) {
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

Expr hyperbolicSine(Expr x) { return x.apply(Unary::Tanh) * hyperbolicCosine(x); }

/// Beyond this, x^2 + 1 is x^2 in any float.
constexpr double kLarge = 1e9;

Expr areaSine(Expr x) {
  const Expr z = abs(x);
  return sign(x) *
         (z > kLarge).choose(log(z) + std::numbers::ln2, log1p(z + z * z / (1 + sqrt(z * z + 1))));
}

Expr areaCosine(Expr x) {
  return (x > kLarge).choose(log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Expr areaTangent(Expr x) { return (log1p(x) - log1p(-x)) * 0.5; }

} // namespace

void addTrigonometricFormulas(FormulaTable &rows) {
  rows.add("Tan", lowerFormula<tangent>);
  rows.add("Atan", lowerFormula<arcTangent>);
  rows.add("Asin", lowerFormula<arcSine>);
  rows.add("Acos", lowerFormula<arcCosine>);
  rows.add("Sinh", lowerFormula<hyperbolicSine>);
  rows.add("Cosh", lowerFormula<hyperbolicCosine>);
  rows.add("Asinh", lowerFormula<areaSine>);
  rows.add("Acosh", lowerFormula<areaCosine>);
  rows.add("Atanh", lowerFormula<areaTangent>);
  rows.add("Angle", [](Builder &b, Node &n) -> Values {
    return b.binary(Binary::Atan2, b.unary(Unary::Imag, n[0]), b.unary(Unary::Real, n[0]));
  });
}

} // namespace lathe::nn
