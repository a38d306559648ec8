// The `tfl` dialect. Its ops are rows of a table and need no classes: "tfl.conv_2d" is the builtin
// CONV_2D, with its options as attributes. Each subgraph is a function. Constants stay nn ops.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tfl {

class TFLDialect : public mlir::Dialect {
public:
  explicit TFLDialect(MLIRContext *context);
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tfl"; }
  // The syntax of TensorFlow's converter, in Text/Syntax.cpp.
  [[nodiscard]] std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override;
  Attribute parseAttribute(mlir::DialectAsmParser &parser, Type) const override;
};

/// Stands for an optional operand that is left out.
constexpr llvm::StringLiteral kNoValue = "tfl.no_value";
/// A variable tensor, as it is just before its user runs. Equal `key`s mean one tensor.
constexpr llvm::StringLiteral kVariable = "tfl.variable";
/// A sparse constant. Its operand holds the stored values, and its attributes say where they go.
constexpr llvm::StringLiteral kSparse = "tfl.sparse";
/// Begins the name of a custom op.
constexpr llvm::StringLiteral kCustom = "tfl.custom.";

// Attributes beside an op's options: the version in the file that it was read from, the types of
// its intermediate tensors, and a custom op's bytes.
constexpr llvm::StringLiteral kVersion = "op_version";
constexpr llvm::StringLiteral kIntermediates = "intermediates";
constexpr llvm::StringLiteral kCustomOptions = "custom_options";

/// On a function: the keys of further signatures that it serves.
constexpr llvm::StringLiteral kOtherKeys = "tfl.other_keys";

/// Added to the options type of a member of the format's second options union.
constexpr int kSecondUnion = 1000;

/// A field of an options table.
struct Option {
  enum class Type : uint8_t { Int, Byte, Long, Float, Ints, Longs, Floats, Text, Subgraph };

  StringRef name;
  Type type;
  int64_t fallback;
};

struct Operator {
  StringRef name;
  int code;
  /// Which member of the options union it takes; 0 for none.
  int optionsType;
  SmallVector<Option, 0> options;
  /// The operand whose dtype and rank the limits speak of.
  unsigned dataOperand;
  /// The dtypes that LiteRT's kernel takes, each with the version that first did.
  SmallVector<std::pair<DType, int>, 0> versions;
  DTypeSet dtypes;
  int64_t maxRank;
  /// The version needed above rank 4, or 0.
  int highRankVersion;
};

ArrayRef<Operator> operators();
/// Null if there is no such row.
const Operator *findOperator(StringRef name);
const Operator *findOperator(int code);
const Operator *findOperator(Operation *op);
/// The version that `op`, which has a row, needs.
int versionOf(Operation *op);
/// The version in the file that it was read from, or else that one. 1 for a new custom op.
int writtenVersionOf(Operation *op);
/// The version that first took quantized numbers of that storage; 0 if the builtin takes none.
int quantizedVersion(const Operator &row, DType storage);

/// The numbers that files use. These throw for what has none.
int tensorTypeOf(DType dtype);
DType dtypeOfTensorType(int64_t tensorType);

} // namespace lathe::tfl

MLIR_DECLARE_EXPLICIT_TYPE_ID(lathe::tfl::TFLDialect)
