#include "Kernels/Vector/Layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Depthwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

/// Sums `Pixels` neighbours at once, so that each input is loaded once for all taps that see it.
template <int Run, int Stride, int Pixels>
void slide(const DepthwiseLine &given) {
  const DepthwiseLine line = given;
  const int64_t channels = line.channels;
  const int64_t step = Run == 1 ? line.stride * channels : channels;
  for (int64_t next = 0; next < line.pixels; next += Pixels) {
    // The last group overlaps the one before it.
    const int64_t pixel = std::min(next, line.pixels - Pixels);
    const float *panel = line.panels;
    for (int64_t c = 0; c < channels; c += kLanes, panel += (line.kernelSize + 1) * kLanes) {
      const V bias = load(panel);
      std::array<V, Pixels> sums;
      sums.fill(line.integers ? all(0) : bias);
      for (const auto &[pixels, tap] : line.sources) {
        std::array<V, Run> weights;
#pragma unroll
        for (int t = 0; t < Run; ++t)
          weights[t] = load(panel + (1 + tap + t) * kLanes);
        const float *in = pixels + pixel * line.stride * channels + c;
#pragma unroll
        for (int j = 0; j < (Pixels - 1) * Stride + Run; ++j, in += step) {
          const V x = load(in);
#pragma unroll
          for (int t = 0; t < Run; ++t)
            if (const int p = (j - t) / Stride; j >= t && (j - t) % Stride == 0 && p < Pixels)
              sums[p] = hn::MulAdd(x, weights[t], sums[p]);
        }
      }
      float *out = line.out + pixel * channels + c;
      if (line.integers) {
#pragma unroll
        for (int p = 0; p < Pixels; ++p, out += channels)
          store(hn::BitCast(kTag, hn::NearestInt(sums[p]) + hn::BitCast(kInts, bias)), out);
      } else {
#pragma unroll
        for (int p = 0; p < Pixels; ++p, out += channels)
          store(clampTo(sums[p], line.clamp.low, line.clamp.high), out);
      }
    }
  }
}

template <int Pixels>
void slideBy(const DepthwiseLine &line) {
  if (line.run == 1)
    return slide<1, 1, Pixels>(line);
  if (line.run == 3)
    return line.stride == 1 ? slide<3, 1, Pixels>(line) : slide<3, 2, Pixels>(line);
  return line.stride == 1 ? slide<5, 1, Pixels>(line) : slide<5, 2, Pixels>(line);
}

void depthwise(const DepthwiseLine &line) {
  if (line.pixels < 4)
    return slide<1, 1, 1>(line);
  // A group of 7 costs about as much as one and a half of 4.
  const bool isWide = line.pixels >= 7 && (line.pixels + 6) / 7 * 3 <= (line.pixels + 3) / 4 * 2;
  return isWide ? slideBy<7>(line) : slideBy<4>(line);
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(depthwise);

int64_t depthwiseRun(int64_t kernelSize, int64_t stride, int64_t pixels) {
  return (kernelSize == 3 || kernelSize == 5) && stride <= 2 && pixels >= 4 ? kernelSize : 1;
}

void depthwise(const DepthwiseLine &line) { HWY_DYNAMIC_DISPATCH(depthwise)(line); }

} // namespace lathe::kernels::vector
#endif
