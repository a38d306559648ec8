#pragma once

#include "Kernels/Kinds.h"

namespace lathe {

// clang-format off
/// Round takes ties to even. Not is logical for bools and bitwise for integers. Abs, Real and Imag
/// make a complex number real.
enum class Unary : uint8_t {
  Abs, Neg, Sign, Floor, Ceil, Round, Square, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh,
  Logistic, Erf, Erfc, Softplus, Elu, Gelu, GeluTanh, Swish, HardSwish,
  Relu, Relu6, ReluN1To1, Relu0To1, Not, Real, Imag, Softsign,
};
LATHE_KIND_NAMES(Unary,
  "abs", "neg", "sign", "floor", "ceil", "round", "square", "sqrt", "rsqrt", "exp", "expm1", "log",
  "log1p", "sin", "cos", "tanh", "logistic", "erf", "erfc", "softplus", "elu", "gelu", "gelu_tanh",
  "swish", "hard_swish", "relu", "relu6", "relu_n1_to_1", "relu_0_to_1", "not", "real", "imag",
  "softsign");
// clang-format on

} // namespace lathe
