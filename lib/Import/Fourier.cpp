#include "Import/Fourier.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Layers/Axes.h"

namespace lathe::nn {
namespace {

struct Parts {
  Expr real, imaginary;

  static Parts of(Builder &b, Value complex) {
    if (BinaryOp joined = matchBinary(complex, Binary::Complex);
        joined && specOf(joined.getLhs()).isStatic() &&
        specOf(joined.getLhs()) == specOf(joined.getRhs()))
      return {{b, joined.getLhs()}, {b, joined.getRhs()}};
    return {Expr(b, complex).apply(Unary::Real), Expr(b, complex).apply(Unary::Imag)};
  }
  [[nodiscard]] Value joined() const { return real.apply(Binary::Complex, imaginary); }
  [[nodiscard]] Parts map(function_ref<Value(Value)> function) const {
    return {real.with(function(real)), real.with(function(imaginary))};
  }
};

/// Cuts the last axes, or pads them with zeros.
Value fitTo(Builder &b, Value x, Dims lengths) {
  const int64_t first = rankOf(x) - static_cast<int64_t>(lengths.size());
  LATHE_REQUIRE(first >= 0, "cannot transform ", lengths.size(), " axes of ", specOf(x));
  for (int64_t axis = first; const int64_t length : lengths) {
    LATHE_REQUIRE(length > 0, "a transform's length must be positive");
    x = fitLength(b, x, axis++, length);
  }
  return x;
}

Value halfSpectrum(Builder &b, Value x) {
  return b.squeeze(b.make<Rfft2dOp>(b.expandDims(x, -2)), -2);
}

/// The whole spectrum of a real signal from its first half: it is its own conjugate, mirrored.
Parts mirror(Builder &b, const Parts &half, int64_t length) {
  Shape places;
  Shape signs;
  for (int64_t k = 0; k < length; ++k) {
    places.push_back(std::min(k, length - k));
    signs.push_back(k == 0 || 2 * k == length ? 0 : (2 * k < length) * 2 - 1);
  }
  const Parts whole = half.map([&](Value part) { return b.gather(part, b.ints(places), -1); });
  return {whole.real,
          whole.imaginary.apply(
              Binary::Mul, b.constant(Tensor::ofInts(dtypeOf(whole.real.value), length, signs)))};
}

Parts wholeSpectrum(Builder &b, Value x) {
  LATHE_REQUIRE(dimOf(x, -1) != kDynamic,
                "the length of a transform must be known; fix it with --input-shape");
  return mirror(b, Parts::of(b, halfSpectrum(b, x)), dimOf(x, -1));
}

/// The inverse is the same transform with the parts swapped before and after.
Parts transformAxis(Builder &b, Parts x, int64_t axis, bool inverse) {
  x = x.map([&](Value part) { return b.moveAxis(part, axis, -1); });
  const Parts p = wholeSpectrum(b, inverse ? x.imaginary : x.real);
  const Parts q = wholeSpectrum(b, inverse ? x.real : x.imaginary);
  Parts y{p.real - q.imaginary, p.imaginary + q.real};
  if (const auto length = static_cast<double>(dimOf(x.real, -1)); inverse)
    y = {y.imaginary / length, y.real / length};
  return y.map([&](Value part) { return b.moveAxis(part, -1, axis); });
}

} // namespace

Value realFourier(Builder &b, Value x, Dims lengths) {
  x = fitTo(b, x, lengths);
  if (lengths.size() == 1)
    return halfSpectrum(b, x);
  const Value spectrum = b.make<Rfft2dOp>(x);
  return lengths.size() == 2 ? spectrum
                             : transformAxis(b, Parts::of(b, spectrum), -3, false).joined();
}

Value inverseRealFourier(Builder &b, Value spectrum, Dims lengths) {
  const int64_t length = lengths.back();
  const Shape kept = concatDims({lengths.drop_back(), length / 2 + 1});
  Parts half = Parts::of(b, spectrum).map([&](Value part) { return fitTo(b, part, kept); });
  for (int64_t axis = -static_cast<int64_t>(lengths.size()); axis < -1; ++axis)
    half = transformAxis(b, half, axis, true);
  // The real part is even and the imaginary part odd, so one transform of their sum holds both.
  const Parts whole = mirror(b, half, length);
  const Parts signal = wholeSpectrum(b, whole.real + whole.imaginary);
  return (signal.real + signal.imaginary) / static_cast<double>(length);
}

Value complexFourier(Builder &b, Value x, int64_t rank, bool inverse) {
  Parts parts = Parts::of(b, x);
  for (int64_t axis = -rank; axis < 0; ++axis)
    parts = transformAxis(b, parts, axis, inverse);
  return parts.joined();
}

} // namespace lathe::nn
