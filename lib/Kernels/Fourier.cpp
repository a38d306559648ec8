#include "Kernels/Fourier.h"

#include <unsupported/Eigen/FFT>

namespace lathe::kernels {

Tensor realFourier2d(const Tensor &x, const Spec &result) {
  using Complex = std::complex<double>;
  const int64_t height = x.dim(-2);
  const int64_t width = x.dim(-1);
  const int64_t kept = result.dim(-1);
  const Tensor input = x.cast(DType::C128);
  Tensor spectrum(DType::C128, result.dims());
  auto *out = spectrum.mutableData<Complex>();

  Eigen::FFT<double> fft;
  std::vector<Complex> line(std::max(height, width));
  std::vector<Complex> transformed(line.size());
  auto transform = [&](const Complex *in, int64_t inStride, int64_t length, Complex *target,
                       int64_t count) {
    for (int64_t i = 0; i < length; ++i)
      transformed[i] = line[i] = in[i * inStride];
    if (length > 1)
      fft.fwd(transformed.data(), line.data(), length);
    for (int64_t i = 0; i < count; ++i)
      target[i * inStride] = transformed[i];
  };
  for (int64_t row = 0; row < spectrum.size() / kept; ++row)
    transform(input.data<Complex>() + row * width, 1, width, out + row * kept, kept);
  for (int64_t image = 0; height > 1 && image < spectrum.size(); image += height * kept)
    for (Complex *column = out + image; column < out + image + kept; ++column)
      transform(column, kept, height, column, height);
  return spectrum.cast(result.dtype);
}

} // namespace lathe::kernels
