#include "Kernels/Vector/Integers.h"

#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Integers.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

#include "Kernels/Vector/Bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

template <typename Byte, typename Out, typename Convert>
HWY_INLINE void mapBytes(const char *in, Out *__restrict out, int64_t count, Convert convert) {
  for (int64_t i = 0; i < count; ++i)
    out[i] = convert(reinterpret_cast<const Byte *>(in)[i]);
}

void widen(const char *in, const ByteCode &code, int16_t *out, int64_t count) {
  const auto centre = [zero = code.zero](int16_t x) { return static_cast<int16_t>(x - zero); };
  code.isSigned ? mapBytes<int8_t>(in, out, count, centre)
                : mapBytes<uint8_t>(in, out, count, centre);
}

void dequantize(const char *in, const ByteCode &code, float *out, int64_t count) {
  const auto real = [code](int32_t x) { return code.scale * static_cast<float>(x - code.zero); };
  code.isSigned ? mapBytes<int8_t>(in, out, count, real) : mapBytes<uint8_t>(in, out, count, real);
}

void quantize(const float *in, const ByteCode &given, char *out, int64_t count) {
  const ByteCode code = given;
  const V low = all(static_cast<float>(code.low - code.zero));
  const V high = all(static_cast<float>(code.high - code.zero));
  storeAll(ByteStore(code), in, out, count, [&](V x) HWY_ATTR {
    x = x / all(code.scale);
    return truncated(nudged(kTag, hn::Min(hn::IfThenElse(x > low, x, low), high)));
  });
}

#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
/// One instruction of VBMI searches half of the table.
[[gnu::target("avx512bw,avx512vbmi")]] void lookUpByHalves(const uint8_t *table, const uint8_t *in,
                                                           uint8_t *out, int64_t count) {
  const __m512i a = _mm512_loadu_si512(table), b = _mm512_loadu_si512(table + 64);
  const __m512i c = _mm512_loadu_si512(table + 128), d = _mm512_loadu_si512(table + 192);
  for (int64_t i = 0; i < count; i += 64) {
    const __mmask64 some = count - i >= 64 ? ~0ULL : (1ULL << (count - i)) - 1;
    const __m512i x = _mm512_maskz_loadu_epi8(some, in + i);
    _mm512_mask_storeu_epi8(out + i, some,
                            _mm512_mask_blend_epi8(_mm512_movepi8_mask(x),
                                                   _mm512_permutex2var_epi8(a, x, b),
                                                   _mm512_permutex2var_epi8(c, x, d)));
  }
}
#endif

void lookUp(const uint8_t *table, const uint8_t *in, uint8_t *out, int64_t count) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  if (__builtin_cpu_supports("avx512vbmi"))
    return lookUpByHalves(table, in, out, count);
#endif
  const hn::Repartition<uint8_t, Floats> tag;
  constexpr int64_t kBytes = 4 * kLanes;
  int64_t i = 0;
  // Sixteen shuffles of sixteen entries, and a tree that chooses among them, pay on long vectors.
  for (; kBytes >= 32 && i + kBytes <= count; i += kBytes) {
    const auto x = hn::LoadU(tag, in + i);
    std::array<hn::Vec<decltype(tag)>, 16> found;
#pragma unroll
    for (int64_t j = 0; j < 16; ++j)
      found[j] = hn::TableLookupBytes(hn::LoadDup128(tag, table + 16 * j), x & hn::Set(tag, 15));
#pragma unroll
    for (int64_t step = 1; step < 16; step *= 2) {
      const auto isUpper = hn::TestBit(x, hn::Set(tag, 16 * step));
#pragma unroll
      for (int64_t j = 0; j < 16; j += 2 * step)
        found[j] = hn::IfThenElse(isUpper, found[j + step], found[j]);
    }
    hn::StoreU(found[0], tag, out + i);
  }
#pragma clang loop unroll_count(4) vectorize(disable)
  for (; i < count; ++i)
    out[i] = table[in[i]];
}

template <typename Byte>
HWY_INLINE int64_t addWholeVectors(const ByteSum &given, const char *a, const char *b, char *out,
                                   int64_t count) {
  const ByteSum sum = given;
  const ByteStore bytes(sum.code);
  const VI fraction = ints((1 << sum.shift) - 1);
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    std::array<VI, 4> results;
    VI nearest = fraction;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const VI total = loadBytes<Byte>(a + i + j * kLanes) * ints(sum.a) +
                       loadBytes<Byte>(b + i + j * kLanes) * ints(sum.b) +
                       ints(sum.offset + sum.margin);
      nearest = hn::Min(nearest, total & fraction);
      results[j] = total >> ints(sum.shift);
    }
    if (!hn::AllFalse(kInts, nearest < ints(2 * sum.margin)))
      break;
    bytes.four(results[0], results[1], results[2], results[3], out + i, kLanes, kLanes);
  }
  return i;
}

void addBytes(const ByteSum &sum, const char *a, const char *b, char *out, int64_t count) {
  for (int64_t i = 0; i < count;) {
    i += sum.code.isSigned ? addWholeVectors<int8_t>(sum, a + i, b + i, out + i, count - i)
                           : addWholeVectors<uint8_t>(sum, a + i, b + i, out + i, count - i);
#pragma clang loop vectorize(disable)
    for (const int64_t end = std::min(count, i + 4 * kLanes); i < end; ++i)
      out[i] = sum.table[static_cast<uint8_t>(b[i]) * 256 + static_cast<uint8_t>(a[i])];
  }
}

void multiplyBytes(const char *a, const ByteCode &ofA, const char *b, const ByteCode &ofB,
                   int32_t *__restrict out, int64_t count) {
  const uint8_t flipA = ofA.isSigned ? 0x80 : 0, flipB = ofB.isSigned ? 0x80 : 0;
  const int32_t zeroA = ofA.zero + flipA, zeroB = ofB.zero + flipB;
  for (int64_t i = 0; i < count; ++i)
    out[i] =
        (static_cast<uint8_t>(a[i] ^ flipA) - zeroA) * (static_cast<uint8_t>(b[i] ^ flipB) - zeroB);
}

void addByteRows(const uint8_t *in, uint8_t flip, int64_t rows, int64_t columns,
                 uint32_t *__restrict sums) {
  if (columns == 1)
    for (int64_t row = 0; row < rows; ++row)
      *sums += in[row] ^ flip;
  for (int64_t row = 0; columns > 1 && row < rows; ++row, in += columns)
#pragma clang loop interleave_count(1)
    for (int64_t c = 0; c < columns; ++c)
      sums[c] += in[c] ^ flip;
}

/// Copies at least `Size` bytes in pieces of that size, of which the last may overlap.
template <int Size>
HWY_INLINE void copyFlipped(const char *from, char *to, int64_t length, uint8_t flip) {
  using Piece [[gnu::vector_size(Size)]] = uint8_t;
  auto copy = [&](int64_t at) HWY_ATTR {
    Piece piece;
    std::memcpy(&piece, from + at, Size);
    piece ^= flip;
    std::memcpy(to + at, &piece, Size);
  };
#pragma nounroll
  for (int64_t at = 0; at < length - Size; at += Size)
    copy(at);
  copy(length - Size);
}

template <int Size>
void gatherInPieces(const ByteRows &given, int64_t first, int64_t count, uint8_t flip, char *out,
                    int64_t stride) {
  const ByteRows rows = given;
  if constexpr (Size > 1)
    if (rows.length < Size)
      return gatherInPieces<Size / 2>(given, first, count, flip, out, stride);
  for (int64_t r = first; r < first + count; ++r, out += stride) {
    const char *row = rows.first + (rows.offsets ? rows.offsets[r] : r * rows.stride);
    char *to = out;
    for (const int64_t segment : rows.segments)
      copyFlipped<Size>(row + segment, std::exchange(to, to + rows.length), rows.length, flip);
  }
}

void gatherRows(const ByteRows &rows, int64_t first, int64_t count, uint8_t flip, char *out,
                int64_t stride) {
  gatherInPieces<4 * kLanes>(rows, first, count, flip, out, stride);
}

void expandWeights(const int8_t *in, bool nibbles, int64_t depth, const float *scales, float *out) {
  const V scale = load(scales);
  auto put = [&](VI weights) HWY_ATTR {
    store(hn::ConvertTo(kTag, weights) * scale, std::exchange(out, out + kLanes));
  };
  for (int64_t k = 0; k < depth; k += nibbles ? 2 : 1, in += kLanes) {
    const VI bytes = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<int8_t, Floats>(), in));
    if (nibbles)
      put(hn::ShiftRight<28>(hn::ShiftLeft<28>(bytes)));
    put(nibbles ? hn::ShiftRight<4>(bytes) : bytes);
  }
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(widen);
HWY_EXPORT(dequantize);
HWY_EXPORT(quantize);
HWY_EXPORT(lookUp);
HWY_EXPORT(addBytes);
HWY_EXPORT(multiplyBytes);
HWY_EXPORT(addByteRows);
HWY_EXPORT(gatherRows);
HWY_EXPORT(expandWeights);

void widen(const char *in, const ByteCode &code, int16_t *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(widen)(in, code, out, count);
}

void dequantize(const char *in, const ByteCode &code, float *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(dequantize)(in, code, out, count);
}

void quantize(const float *in, const ByteCode &code, char *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(quantize)(in, code, out, count);
}

void lookUp(const uint8_t *table, const uint8_t *in, uint8_t *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(lookUp)(table, in, out, count);
}

void addBytes(const ByteSum &sum, const char *a, const char *b, char *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(addBytes)(sum, a, b, out, count);
}

void multiplyBytes(const char *a, const ByteCode &ofA, const char *b, const ByteCode &ofB,
                   int32_t *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(multiplyBytes)(a, ofA, b, ofB, out, count);
}

void addByteRows(const uint8_t *in, uint8_t flip, int64_t rows, int64_t columns, uint32_t *sums) {
  HWY_DYNAMIC_DISPATCH(addByteRows)(in, flip, rows, columns, sums);
}

void gatherRows(const ByteRows &rows, int64_t first, int64_t count, uint8_t flip, char *out,
                int64_t stride) {
  HWY_DYNAMIC_DISPATCH(gatherRows)(rows, first, count, flip, out, stride);
}

void expandWeights(const int8_t *in, bool nibbles, int64_t depth, const float *scales, float *out) {
  HWY_DYNAMIC_DISPATCH(expandWeights)(in, nibbles, depth, scales, out);
}

} // namespace lathe::kernels::vector
#endif
