// The front end of TensorFlow's speech models.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Fourier.h"
#include "Import/TensorFlow/Lowering/Families.h"

#include <numbers>

namespace lathe::tf {
namespace {

using namespace nn;

Expr counting(Builder &b, int64_t count, DType dtype) {
  constexpr int64_t kLongest = 1 << 20;
  LATHE_REQUIRE(count > 0 && count <= kLongest, "a size must be known, and from 1 to ", kLongest);
  return upTo(b, b.index(count), dtype);
}

/// [samples, channels] to [channels, frames, frequencies], under a Hann window.
Values lowerSpectrogram(Builder &b, Node &n) {
  const int64_t length = n.integer("window_size");
  const auto stride = static_cast<double>(n.integer("stride"));
  LATHE_REQUIRE(length > 1 && stride > 0, "its window needs two samples, and a positive stride");
  const Expr turns = counting(b, length, DType::F64) / static_cast<double>(length);
  const Expr window = (0.5 - 0.5 * cos(turns * (2 * std::numbers::pi))).as(DType::F32);
  const Expr spare = Expr(b, b.dim(n[0], 0)) - static_cast<double>(length);
  const Expr starts = upTo(b, max(spare.apply(Binary::FloorDiv, stride) + 1, 0.0)) * stride;
  const Value frames =
      b.gather(b.transpose(n[0], {1, 0}), starts.expand(1) + counting(b, length, DType::I32), 1);
  const Expr spectrum(
      b, realFourier(b, b.mul(frames, window), static_cast<int64_t>(llvm::PowerOf2Ceil(length))));
  return n.flag("magnitude_squared") ? abs(spectrum).apply(Unary::Square) : abs(spectrum);
}

/// [frequencies, bands]: triangles that are evenly spaced in mels.
Expr melWeights(const Node &n, Expr sampleRate, int64_t bands) {
  Builder &b = *sampleRate.b;
  const DType dtype = dtypeOf(sampleRate.value);
  const double lowest = n.real("lower_frequency_limit", 20);
  const double highest = n.real("upper_frequency_limit", 4000);
  LATHE_REQUIRE(lowest >= 0 && highest > lowest, "its frequency limits must rise from 0 or more");
  const int64_t count = dimOf(n[0], -1);
  const Expr step = sampleRate / (2 * static_cast<double>(count - 1));
  const Expr hertz = (counting(b, count, dtype) * step).expand(1);
  const Expr place = log((hertz + 700) / (lowest + 700)) *
                     (static_cast<double>(bands + 1) / std::log((highest + 700) / (lowest + 700)));
  const Expr triangles = max(1 - abs(place - (counting(b, bands, dtype) + 1)), 0.0);
  return (hertz > step / 2 + lowest).choose(triangles, 0.0).as(DType::F32);
}

/// (squared spectrogram, sample rate): the cosine transform of the logarithms of the mel bands.
Values lowerCepstrum(Builder &b, Node &n) {
  const int64_t bands = n.integer("filterbank_channel_count", 40);
  const Expr sampleRate = Expr(b, n[1]).as(isConstant(n[1]) ? DType::F64 : DType::F32);
  const Expr energies(b, b.matmul(sqrt(Expr(b, n[0])), melWeights(n, sampleRate, bands)));
  const Expr angles = (counting(b, bands, DType::F64) + 0.5).expand(1) *
                      counting(b, n.integer("dct_coefficient_count", 13), DType::F64) *
                      (std::numbers::pi / static_cast<double>(bands));
  return b.matmul(log(max(energies, 1e-12)),
                  (cos(angles) * std::sqrt(2 / static_cast<double>(bands))).as(DType::F32));
}

} // namespace

void addAudioOps(Operators &rows) {
  rows.add("AudioSpectrogram", lowerSpectrogram);
  rows.add("Mfcc", lowerCepstrum);
}

} // namespace lathe::tf
