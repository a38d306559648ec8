// Toom-Cook: evaluate both polynomials at some points, multiply there, and interpolate. F(2, 3)
// uses 0, 1, -1 and infinity. F(4, 3) uses 0, a, -a, b, -b and infinity; a = 1/sqrt(2) and b =
// sqrt(2) keep all coefficients near 1, which rounds less than the usual 1 and 2.
#include "Kernels/Vector/Layers.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Winograd.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

constexpr float kB = std::numbers::sqrt2_v<float>;
constexpr float kA = kB / 2;

template <int Count>
using Line = std::array<V, Count>;

HWY_INLINE V plus(V x, float factor, V y) { return hn::MulAdd(all(factor), y, x); }
HWY_INLINE V minus(V x, float factor, V y) { return hn::NegMulAdd(all(factor), y, x); }

template <int Size>
HWY_INLINE Line<Size + 2> ofWeights(const Line<3> &g) {
  if constexpr (Size == 2) {
    return {hn::Neg(g[0]), (g[0] + g[2] + g[1]) * all(0.5F), (g[0] + g[2] - g[1]) * all(0.5F),
            g[2]};
  } else {
    const V evenA = plus(g[0], 0.5F, g[2]);
    const V evenB = plus(g[0], 2, g[2]);
    return {g[0],
            plus(evenA, kA, g[1]) / all(-1.5F),
            minus(evenA, kA, g[1]) / all(-1.5F),
            plus(evenB, kB, g[1]) / all(6),
            minus(evenB, kB, g[1]) / all(6),
            g[2]};
  }
}

template <int Size>
HWY_INLINE Line<Size + 2> ofInput(const Line<Size + 2> &d) {
  if constexpr (Size == 2) {
    return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  } else {
    const V evenA = minus(d[4], 2, d[2]);
    const V oddA = minus(d[3], 2, d[1]);
    const V evenB = minus(d[4], 0.5F, d[2]);
    const V oddB = minus(d[3], 0.5F, d[1]);
    return {minus(d[0] + d[4], 2.5F, d[2]), plus(evenA, kA, oddA),  minus(evenA, kA, oddA),
            plus(evenB, kB, oddB),          minus(evenB, kB, oddB), minus(d[1] + d[5], 2.5F, d[3])};
  }
}

template <int Size>
HWY_INLINE Line<Size> ofProducts(const Line<Size + 2> &m) {
  const V evenA = m[1] + m[2];
  const V oddA = m[1] - m[2];
  if constexpr (Size == 2) {
    return {m[0] + evenA, oddA + m[3]};
  } else {
    const V evenB = m[3] + m[4];
    const V oddB = m[3] - m[4];
    return {m[0] + evenA + evenB, plus(oddA * all(kA), kB, oddB), plus(evenB + evenB, 0.5F, evenA),
            plus(plus(m[5], kA / 2, oddA), 2 * kB, oddB)};
  }
}

/// Transforms a square along its columns, and then along its rows.
template <int From, int To, Line<To> (*Transform)(const Line<From> &), typename Read,
          typename Write>
HWY_INLINE void bothWays(Read read, Write write) {
  std::array<Line<From>, To> half;
#pragma unroll
  for (int j = 0; j < From; ++j) {
    Line<From> column;
#pragma unroll
    for (int i = 0; i < From; ++i)
      column[i] = read(i * From + j);
    const Line<To> transformed = Transform(column);
#pragma unroll
    for (int i = 0; i < To; ++i)
      half[i][j] = transformed[i];
  }
#pragma unroll
  for (int i = 0; i < To; ++i) {
    const Line<To> row = Transform(half[i]);
#pragma unroll
    for (int j = 0; j < To; ++j)
      write(i, j, row[j]);
  }
}

template <int Size>
void transformWeights(const float *panel, int64_t channels, float *factors, int64_t stride) {
  for (int i = 0; i < (Size + 2) * (Size + 2); ++i)
    store(all(0), factors + i * stride);
  for (int64_t c = 1; c <= channels; ++c)
    bothWays<3, Size + 2, ofWeights<Size>>(
        [=](int tap) HWY_ATTR { return load(panel + (tap * channels + c) * kLanes); },
        [=](int i, int j, V v)
            HWY_ATTR { store(v, factors + (i * (Size + 2) + j) * stride + c * kLanes); });
}

HWY_INLINE VI largerOf(VI most, V x) { return hn::Max(most, hn::BitCast(kInts, hn::Abs(x))); }

int32_t magnitude(const float *in, int64_t count) {
  VI most = hn::Zero(kInts);
  for (int64_t c = 0; c < count; c += kLanes)
    most = largerOf(most, load(in + c));
  return hn::GetLane(hn::MaxOfLanes(kInts, most));
}

template <int Size>
int32_t transformInput(const float *const *pixels, int64_t channels, float *factors,
                       int64_t stride) {
  VI most = hn::Zero(kInts);
  for (int64_t c = 0; c < channels; c += kLanes)
    bothWays<Size + 2, Size + 2, ofInput<Size>>(
        [&](int pixel) HWY_ATTR {
          const V x = load(pixels[pixel] + c);
          most = largerOf(most, x);
          return x;
        },
        [=](int i, int j, V v) HWY_ATTR { store(v, factors + (i * (Size + 2) + j) * stride + c); });
  return hn::GetLane(hn::MaxOfLanes(kInts, most));
}

template <int Size>
void transformOutput(const WinogradOutput t) {
  for (int64_t c = 0; c < t.channels; c += kLanes) {
    const V bias = load(t.bias + c);
    bothWays<Size + 2, Size, ofProducts<Size>>(
        [&](int place) HWY_ATTR { return load(t.products + place * t.stride + c); },
        [&](int i, int j, V v) HWY_ATTR {
          if (!(t.wanted >> (i * Size + j) & 1))
            return;
          const int64_t at = i * t.lineStride + j * t.channels + c;
          v += t.addend ? bias + load(t.addend + at) : bias;
          store(clampTo(v, t.clamp.low, t.clamp.high), t.out + at);
        });
  }
}

void winogradWeights(int size, const float *panel, int64_t channels, float *factors,
                     int64_t stride) {
  (size == 2 ? transformWeights<2> : transformWeights<4>)(panel, channels, factors, stride);
}

int32_t winogradInput(int size, const float *const *pixels, int64_t channels, float *factors,
                      int64_t stride) {
  return (size == 2 ? transformInput<2> : transformInput<4>)(pixels, channels, factors, stride);
}

void winogradOutput(int size, const WinogradOutput &tile) {
  (size == 2 ? transformOutput<2> : transformOutput<4>)(tile);
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(winogradWeights);
HWY_EXPORT(winogradInput);
HWY_EXPORT(winogradOutput);
HWY_EXPORT(magnitude);

int32_t magnitude(const float *in, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(magnitude)(in, count);
}

void winogradWeights(int size, const float *panel, int64_t channels, float *factors,
                     int64_t stride) {
  HWY_DYNAMIC_DISPATCH(winogradWeights)(size, panel, channels, factors, stride);
}

int32_t winogradInput(int size, const float *const *pixels, int64_t channels, float *factors,
                      int64_t stride) {
  return HWY_DYNAMIC_DISPATCH(winogradInput)(size, pixels, channels, factors, stride);
}

void winogradOutput(int size, const WinogradOutput &tile) {
  HWY_DYNAMIC_DISPATCH(winogradOutput)(size, tile);
}

} // namespace lathe::kernels::vector
#endif
