#pragma once

#include "Kernels/BinaryKind.h"
#include "Kernels/Kinds.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tfl {

// The builtins that are exactly one kind of an nn op. Export and lowering both read these.
// clang-format off
constexpr auto kUnaryBuiltins = std::to_array<std::pair<Unary, llvm::StringLiteral>>({
  {Unary::Abs, "abs"}, {Unary::Neg, "neg"}, {Unary::Sign, "sign"}, {Unary::Floor, "floor"},
  {Unary::Ceil, "ceil"}, {Unary::Round, "round"}, {Unary::Square, "square"}, {Unary::Sqrt, "sqrt"},
  {Unary::Rsqrt, "rsqrt"}, {Unary::Exp, "exp"}, {Unary::Log, "log"}, {Unary::Sin, "sin"},
  {Unary::Cos, "cos"}, {Unary::Tanh, "tanh"}, {Unary::Logistic, "logistic"}, {Unary::Elu, "elu"},
  {Unary::HardSwish, "hard_swish"}, {Unary::Relu, "relu"}, {Unary::Relu6, "relu6"},
  {Unary::ReluN1To1, "relu_n1_to_1"}, {Unary::Relu0To1, "relu_0_to_1"}, {Unary::Not, "logical_not"},
  {Unary::Real, "real"}, {Unary::Imag, "imag"}, {Unary::Abs, "complex_abs"},
});

constexpr auto kBinaryBuiltins = std::to_array<std::pair<Binary, llvm::StringLiteral>>({
  {Binary::Add, "add"}, {Binary::Sub, "sub"}, {Binary::Mul, "mul"}, {Binary::Div, "div"},
  {Binary::FloorDiv, "floor_div"}, {Binary::FloorMod, "floor_mod"}, {Binary::Pow, "pow"},
  {Binary::Max, "maximum"}, {Binary::Min, "minimum"}, {Binary::Atan2, "atan2"},
  {Binary::SquaredDifference, "squared_difference"}, {Binary::Prelu, "prelu"},
  {Binary::And, "logical_and"}, {Binary::Or, "logical_or"}, {Binary::Xor, "bitwise_xor"},
  {Binary::ShiftRight, "right_shift"}, {Binary::Equal, "equal"}, {Binary::NotEqual, "not_equal"},
  {Binary::Less, "less"}, {Binary::LessEqual, "less_equal"}, {Binary::Greater, "greater"},
  {Binary::GreaterEqual, "greater_equal"},
});

constexpr auto kReductionBuiltins = std::to_array<std::pair<Reduction, llvm::StringLiteral>>({
  {Reduction::Sum, "sum"}, {Reduction::Mean, "mean"}, {Reduction::Prod, "reduce_prod"},
  {Reduction::Max, "reduce_max"}, {Reduction::Min, "reduce_min"}, {Reduction::Any, "reduce_any"},
  {Reduction::All, "reduce_all"},
});
// clang-format on

/// The function that the reader makes of a subgraph.
inline std::string subgraphName(int64_t index) { return cat("__subgraph", index); }

/// Empty if the kind has no builtin.
template <typename Table, typename Kind>
StringRef builtinOf(const Table &table, Kind kind) {
  for (const auto &[known, name] : table)
    if (known == kind)
      return name;
  return "";
}

template <typename Table>
auto kindOf(const Table &table, StringRef builtin)
    -> std::optional<typename Table::value_type::first_type> {
  for (const auto &[kind, name] : table)
    if (name == builtin)
      return kind;
  return std::nullopt;
}

} // namespace lathe::tfl
