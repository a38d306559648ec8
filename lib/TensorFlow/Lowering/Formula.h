#pragma once

#include "NN/IR/Arithmetic.h"
#include "TensorFlow/Lowering/Families.h"

namespace lathe::tf {

/// The lowering of an elementwise op on real floats that is `Formula(operands...)`. Narrow floats
/// are computed in float32, as a formula has many roundings where the op has one.
template <auto Formula>
nn::Values lowerFormula(nn::Builder &b, nn::Node &n) {
  const DType dtype = nn::dtypeOf(n[0]);
  LATHE_REQUIRE(isFloat(dtype), "only real floats are supported, not ", dtype);
  auto operand = [&](size_t i) {
    return nn::Expr(b, n[i]).as(isNarrowFloat(dtype) ? DType::F32 : dtype);
  };
  if constexpr (std::is_invocable_v<decltype(Formula), nn::Expr>)
    return Formula(operand(0)).as(dtype);
  else if constexpr (std::is_invocable_v<decltype(Formula), nn::Expr, nn::Expr>)
    return Formula(operand(0), operand(1)).as(dtype);
  else
    return Formula(operand(0), operand(1), operand(2)).as(dtype);
}

/// `function` on [low, high] as a Chebyshev series, as long as the dtype of `x` needs.
nn::Expr approximate(nn::Expr x, double low, double high, function_ref<double(double)> function);

} // namespace lathe::tf
