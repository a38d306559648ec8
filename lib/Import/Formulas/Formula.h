#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Node.h"

namespace lathe::nn {

/// Lowerings of mathematical functions that no target has, for every format to use. They go by
/// TensorFlow's names and attributes.
struct FormulaTable {
  struct Row {
    Lowering lower;
    /// The results' names, with spaces between.
    StringRef outputs;
  };

  void add(StringRef name, Lowering lower, StringRef outputs = "output") {
    rows[name] = {lower, outputs};
  }

  llvm::StringMap<Row> rows;
};

const FormulaTable &formulas();
void addBesselFormulas(FormulaTable &rows);
void addGammaFormulas(FormulaTable &rows);
void addIntegralFormulas(FormulaTable &rows);
void addLinearAlgebraFormulas(FormulaTable &rows);
void addTrigonometricFormulas(FormulaTable &rows);

/// The lowering of an elementwise op on real floats that is `Formula(operands...)`. Narrow floats
/// are computed in float32, as a formula has many roundings where the op has one.
template <auto Formula>
Values lowerFormula(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n[0]);
  LATHE_REQUIRE(isFloat(dtype), "only real floats are supported, not ", dtype);
  auto operand = [&](size_t i) {
    return Expr(b, n[i]).as(isNarrowFloat(dtype) ? DType::F32 : dtype);
  };
  if constexpr (std::is_invocable_v<decltype(Formula), Expr>)
    return Formula(operand(0)).as(dtype);
  else if constexpr (std::is_invocable_v<decltype(Formula), Expr, Expr>)
    return Formula(operand(0), operand(1)).as(dtype);
  else
    return Formula(operand(0), operand(1), operand(2)).as(dtype);
}

/// The integer dtype as wide as that of `x`, in the family whose narrowest is given.
inline DType integerOf(Value x, DType narrowest) {
  return static_cast<DType>(static_cast<unsigned>(narrowest) + llvm::Log2_64(sizeOf(dtypeOf(x))));
}

/// L below the diagonal and U from it on, the order of the rows, that order's sign, and the row
/// that each row was swapped with in its turn.
struct Lu {
  Expr factors, order, sign, swaps;
};
Lu factorLu(Expr a);

/// x with a x = rhs, from one triangle of `a`.
Expr solveTriangular(Expr a, Expr rhs, bool lower);

/// `function` on [low, high] as a Chebyshev series, as long as the dtype of `x` needs.
Expr approximate(Expr x, double low, double high, function_ref<double(double)> function);

} // namespace lathe::nn
