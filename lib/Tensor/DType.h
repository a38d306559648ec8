#pragma once

#include "Support/Error.h"

#include <bit>
#include <complex>
#include <string_view>

namespace lathe {

// clang-format off
enum class DType : uint8_t {
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128,
  String,   ///< Elements are std::string_view, into memory that the tensor keeps alive.
  Resource, ///< Names a variable or a table.
  Variant,  ///< Holds an object, such as a list.
};
// clang-format on

/// NumPy's name: "float32".
StringRef nameOf(DType dtype);
size_t sizeOf(DType dtype);
llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, DType dtype);

constexpr bool isSigned(DType d) {
  return d == DType::I8 || d == DType::I16 || d == DType::I32 || d == DType::I64;
}
constexpr bool isUnsigned(DType d) {
  return d == DType::U8 || d == DType::U16 || d == DType::U32 || d == DType::U64;
}
constexpr bool isInteger(DType d) { return isSigned(d) || isUnsigned(d); }
constexpr bool isFloat(DType d) {
  return d == DType::F16 || d == DType::BF16 || d == DType::F32 || d == DType::F64;
}
constexpr bool isNarrowFloat(DType d) { return d == DType::F16 || d == DType::BF16; }
constexpr bool isComplex(DType d) { return d == DType::C64 || d == DType::C128; }
/// Bools count: they are the numbers 0 and 1.
constexpr bool isNumeric(DType d) {
  return d == DType::Bool || isInteger(d) || isFloat(d) || isComplex(d);
}
/// Numbers and strings, as opposed to handles and lists.
constexpr bool isData(DType d) { return isNumeric(d) || d == DType::String; }

/// The dtype of a complex number's parts; any other dtype is its own.
constexpr DType realOf(DType d) {
  if (!isComplex(d))
    return d;
  return d == DType::C64 ? DType::F32 : DType::F64;
}

class DTypeSet {
public:
  constexpr DTypeSet() = default;
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes)
      bits |= 1U << static_cast<unsigned>(dtype);
  }
  static constexpr DTypeSet all() { return DTypeSet(~0U); }

  [[nodiscard]] constexpr bool has(DType d) const { return bits >> static_cast<unsigned>(d) & 1; }
  constexpr DTypeSet operator|(DTypeSet other) const { return DTypeSet(bits | other.bits); }

private:
  explicit constexpr DTypeSet(uint32_t bits) : bits(bits) {}
  uint32_t bits = 0;
};

/// IEEE binary16, for storage: arithmetic goes through float.
struct Float16 {
  uint16_t bits = 0;
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;
};

/// The upper half of a float, for storage.
struct BFloat16 {
  uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value);
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

/// Calls `visit(T{})` with the C++ type of a numeric dtype.
template <typename Visitor>
void visitNumeric(DType dtype, Visitor &&visit) {
  // clang-format off
  switch (dtype) {
  case DType::Bool: return visit(bool{});
  case DType::I8: return visit(int8_t{});
  case DType::I16: return visit(int16_t{});
  case DType::I32: return visit(int32_t{});
  case DType::I64: return visit(int64_t{});
  case DType::U8: return visit(uint8_t{});
  case DType::U16: return visit(uint16_t{});
  case DType::U32: return visit(uint32_t{});
  case DType::U64: return visit(uint64_t{});
  case DType::F16: return visit(Float16{});
  case DType::BF16: return visit(BFloat16{});
  case DType::F32: return visit(float{});
  case DType::F64: return visit(double{});
  case DType::C64: return visit(std::complex<float>{});
  case DType::C128: return visit(std::complex<double>{});
  default: fail("expected numbers, found ", dtype);
  }
  // clang-format on
}

template <typename T>
constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

} // namespace lathe
