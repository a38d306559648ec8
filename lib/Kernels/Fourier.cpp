#include "Kernels/Fourier.h"

#include <unsupported/Eigen/FFT>

namespace lathe::kernels {

Tensor realFourier2d(const Tensor &x, const Spec &result) {
  using Complex = std::complex<double>;
  const int64_t height = x.dim(-2);
  const int64_t width = x.dim(-1);
  const int64_t kept = result.dim(-1);
  const Tensor input = x.cast(DType::F64);
  Tensor spectrum(DType::C128, result.dims());
  auto *out = spectrum.mutableData<Complex>();

  Eigen::FFT<double> fft;
  std::vector<Complex> line(height);
  std::vector<Complex> transformed(height);
  auto transformColumn = [&](Complex *column) {
    for (int64_t i = 0; i < height; ++i)
      line[i] = column[i * kept];
    fft.fwd(transformed.data(), line.data(), height);
    for (int64_t i = 0; i < height; ++i)
      column[i * kept] = transformed[i];
  };
  fft.SetFlag(fft.HalfSpectrum);
  for (int64_t row = 0; row < spectrum.size() / kept; ++row) {
    if (const double *in = input.data<double>() + row * width; width > 1)
      fft.fwd(out + row * kept, in, width);
    else
      out[row] = width == 1 ? *in : 0;
  }
  for (int64_t image = 0; height > 1 && image < spectrum.size(); image += height * kept)
    for (Complex *column = out + image; column < out + image + kept; ++column)
      transformColumn(column);
  return spectrum.cast(result.dtype);
}

} // namespace lathe::kernels
