// A portable artifact is MLIR bytecode whose ops, attributes and types are VHLO's: StableHLO's with
// version numbers. These are the numbers in it, which never change.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "llvm/Support/VersionTuple.h"

namespace lathe::hlo {

constexpr llvm::StringLiteral kMagic = "ML\xefR";
constexpr llvm::StringLiteral kProducer = "StableHLO_v";
/// The newest release whose ops are known here.
constexpr llvm::VersionTuple kNewestRelease(1, 27);

// clang-format off
enum class BuiltinCode : uint8_t {
  Dictionary = 1, String = 2, Fused = 12, Name = 14, Unknown = 15,
};

enum class AttributeCode : uint8_t {
  Array = 1, Bool = 2, Direction = 3, ComparisonType = 4, Dictionary = 6, FftType = 7, Float = 8,
  Integer = 9, RngAlgorithm = 12, RngDistribution = 13, String = 14, Tensor = 15, Transpose = 16, Type = 17,
};

enum class TypeCode : uint8_t {
  Bool = 0, Complex = 1, BF16 = 2, F16 = 3, F32 = 4, F64 = 5, Function = 8, Index = 9,
  I4 = 10, I64 = 14, U4 = 15, U64 = 19, // and the widths between
  Tensor = 20, BoundedTensor = 21, Tuple = 23, Quantized = 24, UnrankedTensor = 25, PerAxis = 30,
};
// clang-format on

/// The values of an enum attribute in their order; none for any other attribute.
ArrayRef<StringRef> wordsOf(AttributeCode code);
/// The attributes of an op such as "gather_v2", with spaces between, in the order in which they are
/// stored. Nothing for an op whose attributes are not known.
std::optional<StringRef> attributesOf(StringRef versionedName);

} // namespace lathe::hlo
