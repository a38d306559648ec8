#include "Kernels/Sampling.h"

#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Reduce.h"
#include "Kernels/Walk.h"

#include <cmath>

namespace lathe::kernels {
namespace {

template <typename T>
Tensor poolAs(Reduction kind, const Tensor &x, const Window &window) {
  const int64_t channels = x.dim(-1);
  Tensor result = broadcastTo(identityOf(kind, x.dtype()), window.resultShape(x.dim(0), channels));
  const int64_t pixels = x.dim(0) * window.outputCount();
  parallelFor(pixels, grainFor(channels * window.tapCount()), [&](int64_t first, int64_t last) {
    for (int64_t pixel = first; pixel < last; ++pixel) {
      T *out = result.mutableData<T>() + pixel * channels;
      T count = 0;
      window.forTaps(pixel, [&](int64_t, int64_t source) {
        const T *in = x.data<T>() + source * channels;
        ++count;
        if (kind == Reduction::Max)
          std::transform(out, out + channels, in, out, [](T a, T b) { return b > a ? b : a; });
        else
          std::transform(out, out + channels, in, out, std::plus<T>());
      });
      if (kind == Reduction::Mean)
        std::transform(out, out + channels, out, [count](T total) { return total / count; });
    }
  });
  return result;
}

Tensor resizeAxis(Interpolation kind, const Tensor &x, int64_t axis, int64_t size,
                  bool alignCorners, bool halfPixelCenters) {
  // Positions are float32 on purpose: the source's rounding decides which pixel is nearest.
  const int64_t input = x.dim(axis);
  const int64_t ends = alignCorners && size > 1 ? 1 : 0;
  const float scale = static_cast<float>(input - ends) / static_cast<float>(size - ends);
  const float centre = halfPixelCenters ? 0.5F : 0.0F;
  Shape lower;
  Shape upper;
  std::vector<double> fractions;
  for (int64_t place = 0; place < size; ++place) {
    float position = (static_cast<float>(place) + centre) * scale;
    if (kind == Interpolation::Bilinear)
      position -= centre;
    else if (alignCorners)
      position = std::round(position);
    lower.push_back(static_cast<int64_t>(std::floor(position)));
    upper.push_back(static_cast<int64_t>(std::ceil(position)));
    fractions.push_back(position - std::floor(position));
  }
  Shape shape = x.shape();
  shape[axis] = size;
  auto take = [&](Dims places) {
    return gather(x, Tensor::ofInts(DType::I64, size, places), axis, 0, OutOfRange::Clamp, shape);
  };
  Tensor low = take(lower);
  if (kind == Interpolation::Nearest)
    return low;
  Shape along(x.rank() - axis, 1);
  along[0] = size;
  const Tensor rise = binary(Binary::Sub, take(upper), low);
  return binary(Binary::Add, low,
                binary(Binary::Mul, rise, Tensor::ofDoubles(x.dtype(), along, fractions)));
}

} // namespace

Tensor pool(Reduction kind, const Tensor &x, const Window &window) {
  if (fitsFloat32(x.dtype()))
    return poolAs<float>(kind, x.cast(DType::F32), window).cast(x.dtype());
  return poolAs<double>(kind, x.cast(DType::F64), window).cast(x.dtype());
}

Tensor resize(Interpolation kind, const Tensor &x, Dims size, bool alignCorners,
              bool halfPixelCenters) {
  const bool widens = kind == Interpolation::Bilinear && x.dtype() != DType::F64;
  Tensor result = widens ? x.cast(DType::F32) : x;
  for (const int64_t axis : {2, 1})
    result = resizeAxis(kind, result, axis, size[axis - 1], alignCorners, halfPixelCenters);
  return result.cast(x.dtype());
}

} // namespace lathe::kernels
