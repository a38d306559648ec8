#include "Tensor/Packing.h"

#include "Support/Text.h"
#include "llvm/Support/MathExtras.h"

namespace lathe {
namespace {

template <unsigned Bits>
void unpackRun(const uint8_t *__restrict in, uint8_t *__restrict out, size_t count, bool isSigned) {
  constexpr unsigned kPerByte = 8 / Bits;
  const unsigned sign = isSigned ? 1U << (Bits - 1) : 0;
  auto number = [&](size_t byte, unsigned place) {
    return (((in[byte] >> (place * Bits)) & ((1U << Bits) - 1)) ^ sign) - sign;
  };
  for (size_t byte = 0; byte < count / kPerByte; ++byte)
    for (unsigned place = 0; place < kPerByte; ++place)
      out[byte * kPerByte + place] = number(byte, place);
  for (size_t i = count - count % kPerByte; i < count; ++i)
    out[i] = number(i / kPerByte, i % kPerByte);
}

template <unsigned Bits>
void packRun(const uint8_t *__restrict in, uint8_t *__restrict out, size_t count) {
  constexpr unsigned kPerByte = 8 / Bits;
  auto byteOf = [&](size_t byte, unsigned filled) {
    unsigned packed = 0;
    for (unsigned place = 0; place < filled; ++place)
      packed |= (in[byte * kPerByte + place] & ((1U << Bits) - 1)) << (place * Bits);
    return packed;
  };
  for (size_t byte = 0; byte < count / kPerByte; ++byte)
    out[byte] = byteOf(byte, kPerByte);
  if (count % kPerByte != 0)
    out[count / kPerByte] = byteOf(count / kPerByte, count % kPerByte);
}

} // namespace

uint64_t packedSize(int64_t count, unsigned bits) { return llvm::divideCeil(count, 8 / bits); }

Tensor unpackBits(DType dtype, Dims shape, StringRef bytes, unsigned bits) {
  LATHE_REQUIRE(isStatic(shape) && bytes.size() == packedSize(elementCount(shape), bits), "its ",
                counted(bytes.size(), "byte"), " do not suit the shape ", show(shape));
  Tensor numbers(dtype, shape);
  (bits == 4 ? unpackRun<4> : unpackRun<2>)(bytes.bytes_begin(), numbers.mutableData<uint8_t>(),
                                            numbers.size(), isSigned(dtype));
  return numbers;
}

Tensor packBits(const Tensor &numbers, unsigned bits) {
  Tensor bytes(DType::U8, static_cast<int64_t>(packedSize(numbers.size(), bits)));
  (bits == 4 ? packRun<4> : packRun<2>)(numbers.data<uint8_t>(), bytes.mutableData<uint8_t>(),
                                        numbers.size());
  return bytes;
}

} // namespace lathe
