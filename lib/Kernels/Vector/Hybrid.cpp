#include "Kernels/Vector/Hybrid.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Hybrid.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

#include "Kernels/Vector/Bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

Interval rangeOf(const float *in, int64_t count) {
  // Each maximum waits for the one before, so there are several. Infinities and NaNs spoil `check`.
  std::array<V, 4> lowest, highest, check;
  for (int j = 0; j < 4; ++j)
    lowest[j] = highest[j] = check[j] = all(0);
  auto take = [&](int j, V x) HWY_ATTR {
    lowest[j] = hn::Min(lowest[j], x);
    highest[j] = hn::Max(highest[j], x);
    check[j] = hn::MulAdd(x, all(0), check[j]);
  };
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
#pragma unroll
    for (int j = 0; j < 4; ++j)
      take(j, load(in + i + j * kLanes));
  for (; i < count; i += kLanes)
    take(0, i + kLanes <= count ? load(in + i) : loadSome(in + i, count - i));
  if (!hn::AllTrue(kTag, check[0] + check[1] + check[2] + check[3] == all(0)))
    return {};
  const V low = hn::Min(hn::Min(lowest[0], lowest[1]), hn::Min(lowest[2], lowest[3]));
  const V high = hn::Max(hn::Max(highest[0], highest[1]), hn::Max(highest[2], highest[3]));
  return {hn::GetLane(hn::MinOfLanes(kTag, low)), hn::GetLane(hn::MaxOfLanes(kTag, high))};
}

RunCode runCodeFor(Interval range, bool asymmetric) {
  const float span = asymmetric ? range.high - range.low : std::max(-range.low, range.high);
  if (!std::isfinite(span))
    return {std::numeric_limits<float>::quiet_NaN(), 0, 0};
  const float levels = asymmetric ? 255 : 127;
  // The inverse of a scale that is not normal is infinite.
  if (span < levels * std::numeric_limits<float>::min())
    return {};
  const float scale = span / levels;
  if (!asymmetric)
    return {scale, levels / span, 0};
  return {scale, 1 / scale, static_cast<int32_t>(std::round(-128 - range.low / scale))};
}

/// The stored numbers of x, as floats to be truncated.
HWY_INLINE V stepsOf(V x, const RunCode &code) {
  // LiteRT rounds the product before it adds the zero point.
#pragma clang fp contract(off)
  return nudged(kTag, all(static_cast<float>(code.zero)) + x * all(code.inverse));
}

void roundToBytes(const float *in, const RunCode &given, bool isSigned, char *out, int64_t count) {
  const RunCode code = given;
  const int32_t shift = isSigned ? 0 : 128;
  const ByteStore bytes({isSigned, 1, shift, shift - 128, shift + 127});
  storeAll(bytes, in, out, count, [&](V x) HWY_ATTR { return truncated(stepsOf(x, code)); });
}

[[gnu::flatten]] void roundRows(const FloatRows &rows, bool asymmetric, bool isSigned,
                                RunCode *codes, char *out, int64_t stride) {
  // Apart, so that the divisions of several rows overlap.
  for (int64_t r = 0; r < rows.count; ++r)
    codes[r] =
        HWY_NAMESPACE::runCodeFor(rangeOf(rows.first + r * rows.stride, rows.length), asymmetric);
  for (int64_t r = 0; r < rows.count; ++r)
    HWY_NAMESPACE::roundToBytes(rows.first + r * rows.stride, codes[r], isSigned, out + r * stride,
                                rows.length);
}

void roundToFloats(const float *in, const RunCode &given, float *out, int64_t count) {
  const RunCode code = given;
  auto rounded = [&](V x) HWY_ATTR {
    return (clampTo(hn::Trunc(stepsOf(x, code)), -128, 127) - all(static_cast<float>(code.zero))) *
           all(code.scale);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(rounded(load(in + i)), out + i);
  if (i < count)
    storeSome(rounded(loadSome(in + i, count - i)), out + i, count - i);
}

template <bool InBlocks>
void scaleSumsOf(const Block &given, const HybridScales &scales, float *out, int64_t stride) {
  const Block block = given;
  const HybridScales by = scales;
  for (int64_t r = 0; r < block.rows; ++r, out += stride) {
    const V scale = all(by.rows[r].scale);
    const VI zero = ints(by.rows[r].zero);
    const float *addend = by.addend ? by.addend + r * stride : nullptr;
    auto real = [&](int64_t c) HWY_ATTR {
      const V sums = load(block.words + r * block.stride + c);
      const V totals = load(by.columnSums + c);
      if constexpr (InBlocks)
        return hn::MulAdd(hn::NegMulAdd(hn::ConvertTo(kTag, zero), totals, sums), scale,
                          load(by.bias + c));
      else
        return hn::MulAdd(
            hn::ConvertTo(kTag, hn::BitCast(kInts, sums) - zero * hn::BitCast(kInts, totals)),
            scale * load(by.columnScales + c), load(by.bias + c));
    };
    int64_t c = 0;
    for (; c + kLanes <= block.columns; c += kLanes)
      store(clampTo(addend ? real(c) + load(addend + c) : real(c), by.clamp.low, by.clamp.high),
            out + c);
    if (const int64_t left = block.columns - c; left > 0)
      storeSome(clampTo(addend ? real(c) + loadSome(addend + c, left) : real(c), by.clamp.low,
                        by.clamp.high),
                out + c, left);
  }
}

void scaleSums(const Block &sums, const HybridScales &by, float *out, int64_t stride) {
  (by.columnScales ? scaleSumsOf<false> : scaleSumsOf<true>)(sums, by, out, stride);
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(rangeOf);
HWY_EXPORT(runCodeFor);
HWY_EXPORT(roundRows);
HWY_EXPORT(roundToBytes);
HWY_EXPORT(roundToFloats);
HWY_EXPORT(scaleSums);

RunCode runCodeFor(Interval range, bool asymmetric) {
  return HWY_DYNAMIC_DISPATCH(runCodeFor)(range, asymmetric);
}

void roundRows(const FloatRows &rows, bool asymmetric, bool isSigned, RunCode *codes, char *out,
               int64_t stride) {
  HWY_DYNAMIC_DISPATCH(roundRows)(rows, asymmetric, isSigned, codes, out, stride);
}

Interval rangeOf(const float *in, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(rangeOf)(in, count);
}

void roundToBytes(const float *in, const RunCode &code, bool isSigned, char *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(roundToBytes)(in, code, isSigned, out, count);
}

void roundToFloats(const float *in, const RunCode &code, float *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(roundToFloats)(in, code, out, count);
}

void scaleSums(const Block &sums, const HybridScales &by, float *out, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(scaleSums)(sums, by, out, stride);
}

} // namespace lathe::kernels::vector
#endif
