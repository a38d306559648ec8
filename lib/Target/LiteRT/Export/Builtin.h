#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Target/LiteRT/Operators.h"

#include <variant>

namespace lathe::tfl {

/// The most axes that XNNPACK and TensorFlow Lite Micro take.
constexpr int64_t kXnnpackRank = 6;

/// How one nn op is written as one builtin. It builds no IR, so the legalizer can ask for it too,
/// and what is legal never drifts from what can be written.
struct Builtin {
  /// A null value is an omitted operand; a tensor becomes a constant.
  using Operand = std::variant<Value, Tensor>;
  using Option = std::variant<int64_t, float, Shape>;

  /// No spelling; false as a bool.
  Builtin() = default;
  Builtin(StringRef builtin, ValueRange values);
  Builtin(StringRef builtin, std::initializer_list<Operand> operands);

  explicit operator bool() const { return row != nullptr; }
  Builtin &&with(StringRef option, Option value) &&;
  /// For options that are numbers, flags or enums numbered as in the file.
  template <typename T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  Builtin &&with(StringRef option, T value) && {
    return std::move(*this).with(option, Option(static_cast<int64_t>(value)));
  }

  /// The operands, with null for those that are no values.
  [[nodiscard]] SmallVector<Value> values() const {
    return llvm::map_to_vector(operands, [](const Operand &operand) {
      return std::holds_alternative<Value>(operand) ? std::get<Value>(operand) : Value();
    });
  }

  const Operator *row = nullptr;
  SmallVector<Operand, 3> operands;
  SmallVector<std::pair<StringRef, Option>, 2> options;
};

/// For an op without regions or state. Dtypes and ranks are not checked here, but against the row.
Builtin builtinFor(Operation *op);
/// Its op in the tfl dialect.
Operation *createBuiltin(nn::Builder &b, const Builtin &written, mlir::TypeRange results);

} // namespace lathe::tfl
