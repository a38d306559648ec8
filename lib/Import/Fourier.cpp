#include "Import/Fourier.h"

#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Chirp.h"
#include "Import/Layers/Axes.h"

namespace lathe::nn {
namespace {

/// Cuts an axis, or pads it with zeros.
Value fitTo(Builder &b, Value x, int64_t axis, Value length) {
  if (const std::optional<Shape> known = constantInts(length)) {
    LATHE_REQUIRE(known->front() > 0, "a transform's length must be positive");
    return fitLength(b, x, axis, known->front());
  }
  const Value missing = b.max(b.sub(length, b.dim(x, axis)), 0.0);
  return sliceAlong(b, padAlong(b, x, axis, int64_t{0}, missing), axis, int64_t{0}, length);
}

/// The scalar for each of the last axes of `x`.
Values lengthsFor(Builder &b, Value x, Value lengths) {
  const int64_t count = dimOf(lengths, 0);
  LATHE_REQUIRE(count > 0 && count <= rankOf(x), "cannot transform ", count, " axes of ",
                specOf(x));
  const std::optional<Shape> known = Fact(lengths).ints();
  Values each;
  for (int64_t i = 0; i < count; ++i)
    each.push_back(known && (*known)[i] != kDynamic ? b.index((*known)[i])
                                                    : elementOf(b, lengths, i));
  return each;
}

Value fitTo(Builder &b, Value x, const Values &lengths) {
  for (int64_t axis = rankOf(x) - std::ssize(lengths); const Value length : lengths)
    x = fitTo(b, x, axis++, length);
  return x;
}

/// The whole spectrum of a real signal from its first half: it is its own conjugate, mirrored.
Parts mirror(Builder &b, const Parts &half, Expr length) {
  const Expr k = upTo(b, length);
  const Expr signs = sign(length - k * 2) * sign(k);
  const Parts whole = half.map([&](Value part) { return b.gather(part, min(k, length - k), -1); });
  return {whole.real, whole.imaginary * signs.as(dtypeOf(whole.real.value))};
}

Value halfSpectrum(Builder &b, Value x) {
  if (dimOf(x, -1) != kDynamic)
    return b.squeeze(b.make<Rfft2dOp>(b.expandDims(x, -2)), -2);
  return realChirpTransform(b, x).joined();
}

Parts wholeSpectrum(Builder &b, Value x) {
  return mirror(b, Parts::of(b, halfSpectrum(b, x)), {b, b.dim(x, -1)});
}

Parts transformLastAxis(Builder &b, const Parts &x) {
  if (dimOf(x.real, -1) == kDynamic)
    return chirpTransform(x);
  const Parts p = wholeSpectrum(b, x.real);
  const Parts q = wholeSpectrum(b, x.imaginary);
  return {p.real - q.imaginary, p.imaginary + q.real};
}

/// The inverse is the same transform with the parts swapped before and after.
Parts transformAxis(Builder &b, Parts x, int64_t axis, bool inverse) {
  x = x.map([&](Value part) { return b.moveAxis(part, axis, -1); });
  Parts y = transformLastAxis(b, inverse ? Parts{x.imaginary, x.real} : x);
  if (inverse) {
    const Expr length = Expr(b, b.dim(x.real, -1)).as(dtypeOf(x.real.value));
    y = {y.imaginary / length, y.real / length};
  }
  return y.map([&](Value part) { return b.moveAxis(part, -1, axis); });
}

} // namespace

Value realFourier(Builder &b, Value x, Value lengths) {
  const Values each = lengthsFor(b, x, lengths);
  x = fitTo(b, x, each);
  const bool hasPlane = each.size() > 1 && isStatic(Dims(shapeOf(x)).take_back(2));
  Value spectrum = hasPlane ? b.make<Rfft2dOp>(x) : halfSpectrum(b, x);
  for (int64_t axis = hasPlane ? -3 : -2; axis >= -std::ssize(each); --axis)
    spectrum = transformAxis(b, Parts::of(b, spectrum), axis, false).joined();
  return spectrum;
}

Value inverseRealFourier(Builder &b, Value spectrum, Value lengths) {
  Values kept = lengthsFor(b, spectrum, lengths);
  const Expr length(b, kept.back());
  kept.back() = length / 2 + 1;
  Parts half = Parts::of(b, spectrum).map([&](Value part) { return fitTo(b, part, kept); });
  for (int64_t axis = -std::ssize(kept); axis < -1; ++axis)
    half = transformAxis(b, half, axis, true);
  // The real part is even and the imaginary part odd, so one transform of their sum holds both.
  const Parts whole = mirror(b, half, length);
  const Parts signal = wholeSpectrum(b, whole.real + whole.imaginary);
  return (signal.real + signal.imaginary) / length.as(dtypeOf(signal.real.value));
}

Value realFourier(Builder &b, Value x, Dims lengths) { return realFourier(b, x, b.ints(lengths)); }

Value inverseRealFourier(Builder &b, Value spectrum, Dims lengths) {
  return inverseRealFourier(b, spectrum, b.ints(lengths));
}

Value complexFourier(Builder &b, Value x, int64_t rank, bool inverse) {
  Parts parts = Parts::of(b, x);
  for (int64_t axis = -rank; axis < 0; ++axis)
    parts = transformAxis(b, parts, axis, inverse);
  return parts.joined();
}

} // namespace lathe::nn
