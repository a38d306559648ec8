#include "Tensor/DType.h"

#include <array>
#include <cmath>

namespace lathe {
namespace {

struct Facts {
  llvm::StringLiteral name;
  uint8_t size;
};

// clang-format off
constexpr auto kFacts = std::to_array<Facts>({
    {"bool", 1}, {"int8", 1}, {"int16", 2}, {"int32", 4}, {"int64", 8},
    {"uint8", 1}, {"uint16", 2}, {"uint32", 4}, {"uint64", 8},
    {"float16", 2}, {"bfloat16", 2}, {"float32", 4}, {"float64", 8},
    {"complex64", 8}, {"complex128", 16},
    {"string", sizeof(std::string_view)}, {"resource", 8}, {"variant", 8}});
// clang-format on

/// Drops the low `count` bits, rounding ties to even.
uint32_t roundOff(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

constexpr uint32_t kExponentGap = (127 - 15) << 23;

} // namespace

StringRef nameOf(DType dtype) { return kFacts[static_cast<size_t>(dtype)].name; }

size_t sizeOf(DType dtype) { return kFacts[static_cast<size_t>(dtype)].size; }

llvm::raw_ostream &operator<<(llvm::raw_ostream &stream, DType dtype) {
  return stream << nameOf(dtype);
}

Float16::Float16(float value) {
  const float size = std::fabs(value);
  if (std::isnan(value))
    bits = 0x7e00;
  else if (size >= 65520.0F)
    bits = 0x7c00;
  else if (size < 0x1p-14F)
    bits = static_cast<uint16_t>(std::nearbyint(size * 0x1p24F));
  else
    bits = roundOff(std::bit_cast<uint32_t>(size) - kExponentGap, 13);
  bits |= std::signbit(value) ? 0x8000 : 0;
}

Float16::operator float() const {
  const uint32_t rest = bits & 0x7fff;
  float size = std::bit_cast<float>((rest << 13) + kExponentGap);
  if (rest >= 0x7c00)
    size = rest == 0x7c00 ? INFINITY : NAN;
  else if (rest < 0x400)
    size = static_cast<float>(rest) * 0x1p-24F;
  return bits & 0x8000 ? -size : size;
}

BFloat16::BFloat16(float value)
    : bits(std::isnan(value) ? 0x7fc0 : roundOff(std::bit_cast<uint32_t>(value), 16)) {}

} // namespace lathe
