#include "Kernels/Sampling.h"

#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"

#include <cmath>

namespace lathe::kernels {
namespace {

void poolRows(Reduction kind, ArrayRef<const float *> rows, float *out, int64_t length) {
  vector::pool(kind, rows, out, length);
}

void poolRows(Reduction kind, ArrayRef<const double *> rows, double *out, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    double total = kind == Reduction::Max ? -kInfinity : 0;
    for (const double *row : rows)
      total = kind == Reduction::Max ? std::max(total, row[i]) : total + row[i];
    out[i] = kind == Reduction::Max ? total : total / static_cast<double>(rows.size());
  }
}

template <typename T>
Task poolAs(Reduction kind, int64_t pixels, int64_t channels, const Window &window) {
  int64_t most = 1;
  for (const WindowAxis &axis : window.axes)
    most *= std::min(axis.kernelSize, axis.input);
  return {[=](Addresses at) {
    parallelFor(pixels, grainFor(channels * most / 2), [&](int64_t pixel, int64_t last) {
      const Scratch scratch(most * sizeof(T *));
      const T **const rows = scratch.as<const T *>();
      for (; pixel < last; ++pixel) {
        size_t count = 0;
        window.forTaps(pixel, [&](int64_t, int64_t source) {
          rows[count++] = at.get<T>(0) + source * channels;
        });
        poolRows(kind, ArrayRef(rows, count), at.get<T>(1) + pixel * channels, channels);
      }
    });
  }};
}

/// Where one place of the result lies between two of the input.
struct Sample {
  int64_t lower, upper;
  float fraction;
};

std::vector<Sample> samplesOf(Interpolation kind, int64_t input, int64_t size, bool alignCorners,
                              bool halfPixelCenters) {
  LATHE_REQUIRE(input > 0, "an empty image cannot be resized");
  // Positions are float32 on purpose: the source's rounding decides which pixel is nearest.
  const int64_t ends = alignCorners && size > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - ends) / static_cast<float>(size - ends);
  const float centre = halfPixelCenters ? 0.5F : 0.0F;
  auto inside = [&](float place) {
    return std::clamp<int64_t>(static_cast<int64_t>(place), 0, input - 1);
  };
  std::vector<Sample> samples;
  for (int64_t place = 0; place < size; ++place) {
    float position = (static_cast<float>(place) + centre) * scale;
    if (kind == Interpolation::Bilinear)
      position -= centre;
    else if (alignCorners)
      position = std::round(position);
    samples.push_back({inside(std::floor(position)), inside(std::ceil(position)),
                       position - std::floor(position)});
  }
  return samples;
}

template <typename T>
void interpolate(const T *above, const T *below, const Sample &x, T down, int64_t channels,
                 T *__restrict out) {
  auto between = [](T low, T high, T fraction) { return low + (high - low) * fraction; };
  const int64_t left = x.lower * channels;
  const int64_t right = x.upper * channels;
  const T across = x.fraction;
  for (int64_t c = 0; c < channels; ++c)
    out[c] = between(between(above[left + c], above[right + c], across),
                     between(below[left + c], below[right + c], across), down);
}

} // namespace

Task poolTask(Reduction kind, const View &x, const Window &window) {
  if (x.dtype != DType::F32 && x.dtype != DType::F64)
    return {};
  return (x.dtype == DType::F32 ? poolAs<float> : poolAs<double>)(kind,
                                                                  x.dim(0) * window.outputCount(),
                                                                  x.dim(-1), window);
}

Tensor pool(Reduction kind, const Tensor &x, const Window &window) {
  const Tensor input = x.cast(fitsFloat32(x.dtype()) ? DType::F32 : DType::F64);
  return runOnce(poolTask(kind, input, window), input, input.dtype(),
                 window.resultShape(x.dim(0), x.dim(-1)))
      .cast(x.dtype());
}

Task resizeTask(Interpolation kind, const View &x, Dims size, bool alignCorners,
                bool halfPixelCenters) {
  if (kind == Interpolation::Bilinear && x.dtype != DType::F32 && x.dtype != DType::F64)
    return {};
  const std::vector<Sample> rows =
      samplesOf(kind, x.dim(1), size[0], alignCorners, halfPixelCenters);
  const std::vector<Sample> columns =
      samplesOf(kind, x.dim(2), size[1], alignCorners, halfPixelCenters);
  const int64_t channels = x.dim(3);
  const size_t pixelBytes = channels * sizeOf(x.dtype);
  return {[=, height = size[0], width = size[1]](Addresses at) {
    parallelFor(x.shape[0] * height, grainFor(width * channels), [&](int64_t line, int64_t last) {
      for (; line < last; ++line) {
        const Sample &y = rows[line % height];
        auto lineAt = [&](int64_t place) {
          return at.get(0) + (line / height * x.shape[1] + place) * x.shape[2] * pixelBytes;
        };
        const char *above = lineAt(y.lower);
        const char *below = lineAt(y.upper);
        char *out = at.get(1) + line * width * pixelBytes;
        for (const Sample &column : columns) {
          auto as = [&]<typename T>(T down) {
            interpolate(reinterpret_cast<const T *>(above), reinterpret_cast<const T *>(below),
                        column, down, channels, reinterpret_cast<T *>(out));
          };
          if (kind == Interpolation::Nearest)
            std::copy_n(above + column.lower * pixelBytes, pixelBytes, out);
          else
            x.dtype == DType::F32 ? as(y.fraction) : as(double{y.fraction});
          out += pixelBytes;
        }
      }
    });
  }};
}

Tensor resize(Interpolation kind, const Tensor &x, Dims size, bool alignCorners,
              bool halfPixelCenters) {
  const bool widens = kind == Interpolation::Bilinear && x.dtype() != DType::F64;
  const Tensor input = widens ? x.cast(DType::F32) : x;
  return runOnce(resizeTask(kind, input, size, alignCorners, halfPixelCenters), input,
                 input.dtype(), {x.dim(0), size[0], size[1], x.dim(3)})
      .cast(x.dtype());
}

Tensor resizeInFixedPoint(const Tensor &x, Dims size, bool alignCorners, bool halfPixelCenters) {
  constexpr int64_t kOne = 1 << 10;
  // The two pixels around an output's place along an axis, each with its weight.
  auto tapsOf = [&](int64_t axis, int64_t place) {
    const int64_t corner = alignCorners && size[axis - 1] > 1 ? 1 : 0;
    const int64_t steps = size[axis - 1] - corner;
    const int64_t scale = (kOne * (x.dim(axis) - corner) + steps / 2) / steps;
    const int64_t at = place * scale + (halfPixelCenters ? scale / 2 - kOne / 2 : 0);
    const int64_t low = std::max<int64_t>(at / kOne, 0);
    const int64_t last = x.dim(axis) - 1;
    return std::array{std::pair(std::min(low, last), kOne - (at - low * kOne)),
                      std::pair(std::min((at + kOne - 1) / kOne, last), at - low * kOne)};
  };
  const int64_t channels = x.dim(3);
  Tensor result(DType::I16, {x.dim(0), size[0], size[1], channels});
  for (int64_t pixel = 0; pixel < x.dim(0) * size[0] * size[1]; ++pixel) {
    const int64_t image = pixel / (size[0] * size[1]);
    const auto rows = tapsOf(1, pixel / size[1] % size[0]);
    const auto columns = tapsOf(2, pixel % size[1]);
    for (int64_t channel = 0; channel < channels; ++channel) {
      int64_t sum = 0;
      for (const auto &[row, down] : rows)
        for (const auto &[column, across] : columns)
          sum += down * across *
                 x.data<int16_t>()[((image * x.dim(1) + row) * x.dim(2) + column) * channels +
                                   channel];
      result.mutableData<int16_t>()[pixel * channels + channel] =
          static_cast<int16_t>((sum + (sum > 0 ? 1 : -1) * kOne * kOne / 2) / (kOne * kOne));
    }
  }
  return result;
}

} // namespace lathe::kernels
