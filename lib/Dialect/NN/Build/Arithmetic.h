// Formulas with operators, for lowerings and decompositions that are mostly arithmetic.
#pragma once

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Ops.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/UnaryKind.h"

namespace lathe::nn {

/// A value with the builder that further ops on it go to.
class Expr {
public:
  Expr(Builder &b, Value value) : b(&b), value(value) {}

  operator Value() const { return value; }
  operator Term() const { return value; }
  operator Values() const { return value; }
  /// Another value, or a number of this one's dtype, on the same builder.
  [[nodiscard]] Expr with(Term other) const {
    return {*b, other.value ? other.value : b->scalar(dtypeOf(value), other.number)};
  }
  [[nodiscard]] Expr apply(Unary kind) const { return with(b->unary(kind, value)); }
  [[nodiscard]] Expr apply(Binary kind, Term other) const {
    return with(b->binary(kind, value, other));
  }
  [[nodiscard]] Expr as(DType dtype) const { return with(b->cast(value, dtype)); }
  [[nodiscard]] Expr expand(int64_t axis) const { return with(b->expandDims(value, axis)); }
  [[nodiscard]] Expr sum(Dims axes, bool keepDims = false) const {
    return with(b->reduce(Reduction::Sum, value, axes, keepDims));
  }
  /// One position of an axis, which stays with size 1.
  [[nodiscard]] Expr at(int64_t position, int64_t axis = -1) const {
    return with(b->slice(value, axis, position, 1));
  }
  /// For a condition.
  [[nodiscard]] Expr choose(Term onTrue, Term onFalse) const {
    return with(b->select(value, onTrue, onFalse));
  }

  Builder *b;
  Value value;
};

#define LATHE_OPERATOR(symbol, Kind)                                                               \
  inline Expr operator symbol(Expr x, Expr y) { return x.apply(Binary::Kind, y); }                 \
  inline Expr operator symbol(Expr x, double y) { return x.apply(Binary::Kind, y); }               \
  inline Expr operator symbol(double x, Expr y) { return y.with(x).apply(Binary::Kind, y); }
LATHE_OPERATOR(+, Add)
LATHE_OPERATOR(-, Sub)
LATHE_OPERATOR(*, Mul)
LATHE_OPERATOR(/, Div)
LATHE_OPERATOR(<, Less)
LATHE_OPERATOR(<=, LessEqual)
LATHE_OPERATOR(>, Greater)
LATHE_OPERATOR(>=, GreaterEqual)
LATHE_OPERATOR(&, And)
LATHE_OPERATOR(|, Or)
#undef LATHE_OPERATOR

inline Expr operator-(Expr x) { return x.apply(Unary::Neg); }
inline Expr equal(Expr x, Term y) { return x.apply(Binary::Equal, y); }
inline Expr max(Expr x, Term y) { return x.apply(Binary::Max, y); }
inline Expr min(Expr x, Term y) { return x.apply(Binary::Min, y); }
inline Expr clamp(Expr x, Term low, Term high) { return min(max(x, low), high); }
inline Expr abs(Expr x) { return x.apply(Unary::Abs); }
inline Expr sign(Expr x) { return x.apply(Unary::Sign); }
inline Expr floor(Expr x) { return x.apply(Unary::Floor); }
inline Expr sqrt(Expr x) { return x.apply(Unary::Sqrt); }
inline Expr exp(Expr x) { return x.apply(Unary::Exp); }
inline Expr log(Expr x) { return x.apply(Unary::Log); }
inline Expr sin(Expr x) { return x.apply(Unary::Sin); }
inline Expr cos(Expr x) { return x.apply(Unary::Cos); }

/// The polynomial with these coefficients, the highest power first.
template <typename Coefficients>
Expr polynomial(Expr x, const Coefficients &coefficients) {
  Expr sum = x.with(static_cast<double>(*std::begin(coefficients)));
  for (const double coefficient : llvm::drop_begin(coefficients))
    sum = sum * x + coefficient;
  return sum;
}

/// 0, 1, ... count - 1 in `dtype`, for an int32 scalar `count`.
inline Expr upTo(Builder &b, Value count, DType dtype = DType::I32) {
  return Expr(b, countTo(b, count)).as(dtype);
}

/// A loop that calls `body(i, state)` for i from 0 to `count` - 1.
Values forEachIndex(Builder &b, Value count, ValueRange initial,
                    function_ref<Values(Value, ValueRange)> body);
/// The same, but a few known steps are written out.
Values repeat(Builder &b, Value count, ValueRange state,
              function_ref<Values(Expr, ValueRange)> step);

} // namespace lathe::nn
