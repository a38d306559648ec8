// The choices that ops and kernels share. The names are the IR's spelling, so they never change.
#pragma once

#include "Support/Error.h"

#include <array>
#include <limits>
#include <optional>

namespace lathe {

template <typename Kind>
struct KindNames;

// clang-format off
#define LATHE_KIND_NAMES(Kind, ...)                                                                \
  template <> struct KindNames<Kind> {                                                             \
    static constexpr auto kAll = std::to_array<llvm::StringLiteral>({__VA_ARGS__});                \
  }

/// Round takes ties to even. Not is logical for bools and bitwise for integers. Abs, Real and Imag
/// make a complex number real.
enum class Unary : uint8_t {
  Abs, Neg, Sign, Floor, Ceil, Round, Square, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh,
  Logistic, Erf, Erfc, Softplus, Elu, Gelu, GeluTanh, Swish, HardSwish,
  Relu, Relu6, ReluN1To1, Relu0To1, Not, Real, Imag,
};
LATHE_KIND_NAMES(Unary,
  "abs", "neg", "sign", "floor", "ceil", "round", "square", "sqrt", "rsqrt", "exp", "expm1", "log",
  "log1p", "sin", "cos", "tanh", "logistic", "erf", "erfc", "softplus", "elu", "gelu", "gelu_tanh",
  "swish", "hard_swish", "relu", "relu6", "relu_n1_to_1", "relu_0_to_1", "not", "real", "imag");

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

enum class Activation : uint8_t { None, Relu, ReluN1To1, Relu6 };
LATHE_KIND_NAMES(Activation, "none", "relu", "relu_n1_to_1", "relu6");

enum class Reduction : uint8_t { Sum, Mean, Prod, Max, Min, Any, All };
LATHE_KIND_NAMES(Reduction, "sum", "mean", "prod", "max", "min", "any", "all");

/// Same pads so that the output has ceil(input / stride) places, with the odd one at the end.
enum class Padding : uint8_t { Same, Valid };
LATHE_KIND_NAMES(Padding, "same", "valid");

/// Reflect mirrors about the edge element; Symmetric repeats it.
enum class Mirror : uint8_t { Reflect, Symmetric };
LATHE_KIND_NAMES(Mirror, "reflect", "symmetric");

/// What an index outside its axis means. Zero reads zeros, and skips a write.
enum class OutOfRange : uint8_t { Error, Clamp, Zero };
LATHE_KIND_NAMES(OutOfRange, "error", "clamp", "zero");

enum class Interpolation : uint8_t { Nearest, Bilinear };
LATHE_KIND_NAMES(Interpolation, "nearest", "bilinear");

/// Uniform is over [0, 1).
enum class Distribution : uint8_t { Uniform, Normal };
LATHE_KIND_NAMES(Distribution, "uniform", "normal");
// clang-format on

template <typename Kind>
StringRef kindName(Kind kind) {
  return KindNames<Kind>::kAll[static_cast<size_t>(kind)];
}

template <typename Kind>
std::optional<Kind> findKind(StringRef name) {
  for (size_t i = 0; i < KindNames<Kind>::kAll.size(); ++i)
    if (KindNames<Kind>::kAll[i] == name)
      return static_cast<Kind>(i);
  return std::nullopt;
}

template <typename Kind>
Kind parseKind(StringRef name) {
  if (const std::optional<Kind> kind = findKind<Kind>(name))
    return *kind;
  fail("'", name, "' is not a known choice");
}

constexpr bool isComparison(Binary kind) { return kind >= Binary::Equal; }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Interval {
  float low = -kInfinity;
  float high = kInfinity;
  bool operator==(const Interval &) const = default;
};

/// The range to which `kind` clamps, if that is all it does.
std::optional<Interval> clampOf(Unary kind);
Interval clampOf(Activation activation);
/// Nothing for Activation::None.
std::optional<Unary> asUnary(Activation activation);
std::optional<Activation> asActivation(Unary kind);

} // namespace lathe
