#include "Kernels/Vector/Integers.h"

#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Integers.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint32_t, Floats> kUnsigned;
constexpr hn::Rebind<uint8_t, Floats> kBytes;

HWY_INLINE VI ints(int32_t value) { return hn::Set(kInts, value); }

/// Stores the low bytes of the first `count` lanes, or of all.
HWY_INLINE void storeBytes(VI v, char *out, int64_t count) {
  const auto bytes = hn::TruncateTo(kBytes, hn::BitCast(kUnsigned, v));
  if (count >= kLanes)
    return hn::StoreU(bytes, kBytes, reinterpret_cast<uint8_t *>(out));
  std::array<uint8_t, kLanes> buffer;
  hn::StoreU(bytes, kBytes, buffer.data());
  for (int64_t i = 0; i < count; ++i)
    *static_cast<volatile char *>(out + i) = static_cast<char>(buffer[i]);
}

/// Adds just under a half, away from zero: truncating this rounds as std::round does.
template <typename D>
HWY_INLINE hn::Vec<D> nudged(D tag, hn::Vec<D> x) {
  using T = hn::TFromD<D>;
  return x + hn::CopySignToAbs(hn::Set(tag, T{0.5} - std::numeric_limits<T>::epsilon() / 4), x);
}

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
  for (int64_t i = 0; i < count; i += kLanes) {
    V x = (i + kLanes <= count ? load(in + i) : loadSome(in + i, count - i)) / all(code.scale);
    x = hn::Min(hn::IfThenElse(x > low, x, low), high);
    storeBytes(hn::ConvertTo(kInts, nudged(kTag, x)) + ints(code.zero), out + i, count - i);
  }
}

/// (x * fraction + 2^30) >> 31
HWY_INLINE VI highHalf(VI x, VI fraction, VI oddFraction) {
  const hn::Repartition<int64_t, Floats> wide;
  const hn::Repartition<uint64_t, Floats> bits;
  const auto half = hn::Set(wide, 1 << 30);
  const VI odd = hn::BitCast(kInts, hn::ShiftRight<32>(hn::BitCast(bits, x)));
  const auto evens = hn::ShiftRight<31>(hn::BitCast(bits, hn::MulEven(x, fraction) + half));
  const auto odds = hn::MulEven(odd, oddFraction) + half;
  return hn::OddEven(hn::BitCast(kInts, odds + odds), hn::BitCast(kInts, evens));
}

void rescaleInFixedPoint(const Block &block, const Rescale &by, char *out, int64_t outStride) {
  const VI zero = ints(by.code.zero);
  const VI low = ints(by.code.low) - zero;
  const VI high = ints(by.code.high) - zero;
  for (int64_t c = 0; c < block.columns; c += kLanes) {
    const int64_t column = block.column + c;
    const VI left = hn::LoadU(kInts, &by.leftShifts[column]);
    const VI fraction = hn::LoadU(kInts, &by.fractions[column]);
    const VI oddFraction = hn::LoadU(kInts, &by.fractions[column + 1]);
    const auto right = hn::BitCast(kUnsigned, hn::LoadU(kInts, &by.rightShifts[column]));
    const auto half = hn::ShiftRight<1>(hn::Set(kUnsigned, 1) << right);
    const float *in = block.words + c;
    const int64_t stride = block.stride;
    const int64_t count = block.columns - c;
    char *to = out + c;
    for (int64_t r = block.rows; r > 0; --r, in += stride, to += outStride) {
      const VI x = highHalf(hn::BitCast(kInts, load(in)) << left, fraction, oddFraction);
      const VI size = hn::BitCast(kInts, (hn::BitCast(kUnsigned, hn::Abs(x)) + half) >> right);
      const VI rounded = hn::IfThenElse(x < ints(0), hn::Neg(size), size);
      storeBytes(hn::Min(hn::Max(rounded, low), high) + zero, to, count);
    }
  }
}

void rescaleInDoubles(const Block &block, const Rescale &by, char *out, int64_t outStride) {
  const hn::Half<Ints> some;
  const hn::Rebind<double, decltype(some)> doubles;
  const auto low = hn::Set(doubles, by.code.low - by.code.zero);
  const auto high = hn::Set(doubles, by.code.high - by.code.zero);
  const VI zero = ints(by.code.zero);
  const double *factors = &by.factors[block.column];
  const int64_t columns = block.columns;
  for (int64_t r = 0; r < block.rows; ++r, out += outStride) {
    const auto *in = reinterpret_cast<const int32_t *>(block.words + r * block.stride);
    auto scaled = [&](int64_t c) HWY_ATTR {
      const auto x =
          hn::PromoteTo(doubles, hn::LoadU(some, in + c)) * hn::LoadU(doubles, factors + c);
      return hn::DemoteTo(some, nudged(doubles, hn::Min(hn::Max(x, low), high)));
    };
    for (int64_t c = 0; c < columns; c += kLanes)
      storeBytes(hn::Combine(kInts, scaled(c + kLanes / 2), scaled(c)) + zero, out + c,
                 columns - c);
  }
}

void rescale(const Block &block, const Rescale &by, char *out, int64_t outStride) {
  (by.factors.empty() ? rescaleInFixedPoint : rescaleInDoubles)(block, by, out, outStride);
}

void roundToInt8(const float *in, float *out, int64_t count, bool asymmetric) {
  // LiteRT rounds the product before it adds the zero point.
#pragma clang fp contract(off)
  auto read = [&](int64_t i) HWY_ATTR {
    return i + kLanes <= count ? load(in + i) : loadSome(in + i, count - i);
  };
  V lowest = all(0);
  V highest = all(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const V x = read(i);
    lowest = hn::IfThenElse(x < lowest, x, lowest);
    highest = hn::IfThenElse(x > highest, x, highest);
  }
  const float low = hn::GetLane(hn::MinOfLanes(kTag, lowest));
  const float high = hn::GetLane(hn::MaxOfLanes(kTag, highest));
  const float range = asymmetric ? high - low : std::max(-low, high);
  const float levels = asymmetric ? 255 : 127;
  const float scale = range > 0 ? range / levels : 1;
  const V inverse = all(asymmetric || range == 0 ? 1 / scale : levels / range);
  const V zero = all(asymmetric ? std::round(-128 - low / scale) : 0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const V stored = hn::Trunc(nudged(kTag, clampTo(zero + read(i) * inverse, -128, 127)));
    const V real = (stored - zero) * all(scale);
    i + kLanes <= count ? store(real, out + i) : storeSome(real, out + i, count - i);
  }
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
HWY_EXPORT(rescale);
HWY_EXPORT(roundToInt8);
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

void rescale(const Block &sums, const Rescale &by, char *out, int64_t outStride) {
  HWY_DYNAMIC_DISPATCH(rescale)(sums, by, out, outStride);
}

void roundToInt8(const float *in, float *out, int64_t count, bool asymmetric) {
  HWY_DYNAMIC_DISPATCH(roundToInt8)(in, out, count, asymmetric);
}

void expandWeights(const int8_t *in, bool nibbles, int64_t depth, const float *scales, float *out) {
  HWY_DYNAMIC_DISPATCH(expandWeights)(in, nibbles, depth, scales, out);
}

} // namespace lathe::kernels::vector
#endif
