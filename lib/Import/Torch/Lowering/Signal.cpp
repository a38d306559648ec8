// Fourier transforms.
#include "Import/Fourier.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

enum class Transform : uint8_t { FromReal, ToReal, Forward, Inverse };

Value asComplex(Builder &b, Value x) {
  return isComplex(dtypeOf(x)) ? x : b.binary(Binary::Complex, x, b.fillLike(x, 0));
}

Value scaled(Builder &b, Value x, double factor) {
  if (factor == 1 || !isComplex(dtypeOf(x)))
    return b.mul(x, factor);
  return b.binary(Binary::Complex, b.mul(b.unary(Unary::Real, x), factor),
                  b.mul(b.unary(Unary::Imag, x), factor));
}

/// The last of `axes` is the one that is real. The result is divided by the number of points to the
/// power `exponent`.
Value transform(Builder &b, Value x, Transform kind, Dims axes, Dims lengths, double exponent) {
  LATHE_REQUIRE(!axes.empty() && axes.size() == lengths.size() && isStatic(lengths) &&
                    *llvm::min_element(lengths) > 0,
                "the length of a transform must be known; fix it with --input-shape");
  const bool isInverse = kind == Transform::ToReal || kind == Transform::Inverse;
  Shape order = iota(0, std::ssize(axes));
  if (kind == Transform::FromReal)
    std::ranges::reverse(order);
  for (const int64_t i : order) {
    const bool isLast = i + 1 == std::ssize(axes);
    x = b.moveAxis(x, axes[i], -1);
    if (isLast && kind == Transform::FromReal)
      x = realFourier(b, x, lengths[i]);
    else if (isLast && kind == Transform::ToReal)
      x = inverseRealFourier(b, asComplex(b, x), lengths[i]);
    else
      x = complexFourier(b, asComplex(b, fitLength(b, x, -1, lengths[i])), 1, isInverse);
    x = b.moveAxis(x, -1, axes[i]);
  }
  return scaled(b, x, std::pow(elementCount(lengths), (isInverse ? 1 : 0) - exponent));
}

Shape lengthsOf(Value x, Dims axes) {
  return llvm::map_to_vector<6>(axes, [&](int64_t axis) { return dimOf(x, axis); });
}

Value inputOf(Call &c) {
  return isComplex(dtypeOf(c.self().value)) ? c.self() : c.self().as(realOf(c.working()));
}

/// torch.fft's own, over `count` axes; 0 is any number.
Values lowerNamed(Call &c, Transform kind, int64_t count) {
  const Shape given = c.ints(count == 1 ? "n" : "s");
  const int64_t usual = given.empty() ? rankOf(c.self()) : std::ssize(given);
  const Shape axes = c.ints("dim", iota(count == 0 ? -usual : -count, 0));
  Shape lengths = lengthsOf(c.self(), axes);
  if (kind == Transform::ToReal && !lengths.empty())
    lengths.back() = multiplyDims(2, addDims(lengths.back(), -1));
  for (auto [length, asked] : llvm::zip(lengths, given))
    length = asked < 0 ? length : asked;
  const StringRef norm = c.text("norm", "backward");
  const bool isInverse = kind == Transform::ToReal || kind == Transform::Inverse;
  const double whole = (norm == "backward") == isInverse ? 1 : 0;
  return transform(c.b, inputOf(c), kind, axes, lengths, norm == "ortho" ? 0.5 : whole);
}

Values lowerCore(Call &c, Transform kind) {
  const Shape axes = c.ints("dim");
  Shape lengths = lengthsOf(c.self(), axes);
  if (kind == Transform::ToReal && !lengths.empty())
    lengths.back() = c.integer("last_dim_size");
  return transform(c.b, inputOf(c), kind, axes, lengths,
                   static_cast<double>(c.integer("normalization")) / 2);
}

Values lowerStft(Call &c) {
  Builder &b = c.b;
  LATHE_REQUIRE(!c.flag("center") && !c.flag("align_to_window"),
                "only frames that start at the first sample are supported");
  c.ignore({"pad_mode", "return_complex"});
  const Value x = inputOf(c);
  const int64_t length = c.integer("n_fft");
  const int64_t width = c.integer("win_length", length);
  const Value window = c.has("window") ? c.operand("window", dtypeOf(x)).value
                                       : b.fill(b.ints(width), dtypeOf(x), 1);
  const Value frames =
      b.mul(framesOf(b, x, rankOf(x) - 1, length, c.integer("hop_length", length / 4)),
            padAlong(b, window, 0, (length - width) / 2, (length - width + 1) / 2));
  const bool isOneSided = c.flag("onesided", !isComplex(dtypeOf(x)));
  const Value spectra =
      b.moveAxis(transform(b, frames, isOneSided ? Transform::FromReal : Transform::Forward, -1,
                           length, c.flag("normalized") ? 0.5 : 0),
                 -1, -2);
  return isComplex(c.working())
             ? spectra
             : b.stack({b.unary(Unary::Real, spectra), b.unary(Unary::Imag, spectra)}, -1);
}

} // namespace

void addSignalOps(Operators &rows) {
  using enum Transform;
  for (const auto &[name, kind] :
       {std::pair("rfft", FromReal), {"irfft", ToReal}, {"fft", Forward}, {"ifft", Inverse}})
    for (const auto &[suffix, count] : {std::pair("", 1), {"2", 2}, {"n", 0}})
      rows.add(cat("fft_", name, suffix),
               [kind, count](Call &c) { return lowerNamed(c, kind, count); });
  rows.add("_fft_r2c",
           [](Call &c) { return lowerCore(c, c.flag("onesided") ? FromReal : Forward); });
  rows.add("_fft_c2r", [](Call &c) { return lowerCore(c, ToReal); });
  rows.add("_fft_c2c", [](Call &c) { return lowerCore(c, c.flag("forward") ? Forward : Inverse); });
  rows.add("stft", lowerStft);
}

} // namespace lathe::torch
