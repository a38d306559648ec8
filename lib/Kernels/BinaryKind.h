#pragma once

#include "Kernels/Kinds.h"

namespace lathe {

// clang-format off
/// Integers wrap around; their Div and Rem round toward zero, and dividing them by zero is an error.
/// Max and Min pass NaN on. Prelu scales its first operand, where negative, by its second. Shift
/// counts are clamped to [0, bits).
enum class Binary : uint8_t {
  Add, Sub, Mul, Div, Rem, FloorDiv, FloorMod, Pow, Max, Min, SquaredDifference, Atan2, Prelu,
  And, Or, Xor, ShiftLeft, ShiftRight, Complex,
  Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual,
};
LATHE_KIND_NAMES(Binary,
  "add", "sub", "mul", "div", "rem", "floor_div", "floor_mod", "pow", "max", "min",
  "squared_difference", "atan2", "prelu", "and", "or", "xor", "shift_left", "shift_right", "complex",
  "equal", "not_equal", "less", "less_equal", "greater", "greater_equal");
// clang-format on

constexpr bool isAdditive(Binary kind) { return kind == Binary::Add || kind == Binary::Sub; }
constexpr bool isMultiplicative(Binary kind) { return kind == Binary::Mul || kind == Binary::Div; }
constexpr bool isArithmetic(Binary kind) { return isAdditive(kind) || isMultiplicative(kind); }
constexpr bool isOrdering(Binary kind) {
  return kind == Binary::Less || kind == Binary::LessEqual || kind == Binary::Greater ||
         kind == Binary::GreaterEqual;
}
constexpr bool isComparison(Binary kind) {
  return kind == Binary::Equal || kind == Binary::NotEqual || isOrdering(kind);
}
/// Whether some integers make it fail, as a divisor of 0 or a negative exponent does.
constexpr bool mayFailOnIntegers(Binary kind) {
  return kind == Binary::Div || kind == Binary::Rem || kind == Binary::FloorDiv ||
         kind == Binary::FloorMod || kind == Binary::Pow;
}

} // namespace lathe
