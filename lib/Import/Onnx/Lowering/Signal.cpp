// Fourier transforms, windows and mel filters. A complex number is a last axis of size 2.
#include "Import/Fourier.h"
#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

int64_t constantInt(Call &c, size_t index, StringRef what) {
  c.optional(index);
  return c.node.constantInt(index, what);
}

/// Along the last axis but the one of the parts.
Value transform(Builder &b, Value x, int64_t length, bool isInverse, bool isOneSided) {
  const Value real = takeOne(b, x, -1, b.index(0));
  const bool isReal = dimOf(x, -1) == 1;
  const Value complex =
      b.binary(Binary::Complex, real, isReal ? b.fillLike(real, 0) : takeOne(b, x, -1, b.index(1)));
  if (isInverse && isOneSided)
    return b.expandDims(inverseRealFourier(b, complex, length), -1);
  LATHE_REQUIRE(length > 0 && dimOf(real, -1) != kDynamic,
                "the length of a transform must be known");
  Value spectrum = isReal && isOneSided
                       ? realFourier(b, real, length)
                       : complexFourier(b, fitLength(b, complex, -1, length), 1, isInverse);
  if (isOneSided)
    spectrum = b.slice(spectrum, -1, 0, length / 2 + 1);
  return b.stack({b.unary(Unary::Real, spectrum), b.unary(Unary::Imag, spectrum)}, -1);
}

Values lowerDft(Call &c) {
  const int64_t axis = resolveAxis(c.optional(2) ? constantInt(c, 2, "its axis")
                                                 : c.integer("axis", c.version() < 20 ? 1 : -2),
                                   rankOf(c[0]));
  const bool isInverse = c.flag("inverse");
  const bool isOneSided = c.flag("onesided");
  const int64_t size = dimOf(c[0], axis);
  const int64_t usual = isInverse && isOneSided ? multiplyDims(2, addDims(size, -1)) : size;
  const Value y =
      transform(c.b, c.b.moveAxis(c[0], axis, -2),
                c.optional(1) ? constantInt(c, 1, "its length") : usual, isInverse, isOneSided);
  return c.b.moveAxis(y, -2, axis);
}

/// (signal, step, window, length)
Values lowerStft(Call &c) {
  Builder &b = c.b;
  const int64_t length = c.optional(3) ? constantInt(c, 3, "its frame length") : dimOf(c[2], 0);
  const Value signal = rankOf(c[0]) == 2 ? c[0].expand(2) : c[0];
  Value frames = framesOf(b, signal, 1, length, constantInt(c, 1, "its step"));
  if (c.optional(2))
    frames = b.mul(frames, c[2].expand(1));
  return transform(b, frames, length, false, c.flag("onesided", true));
}

Values lowerWindow(Call &c, ArrayRef<double> terms) {
  return cosineWindow(c.b, c.b.reshape(narrowInts(c.b, c[0]), Dims()), c.flag("periodic", true),
                      terms)
      .as(c.dtype("output_datatype", DType::F32));
}

/// Triangles between bins that are whole numbers.
Values lowerMelMatrix(Call &c) {
  Builder &b = c.b;
  const DType dtype = llvm::all_of(c.inputsFrom(0), [](Value x) { return isConstant(x); })
                          ? DType::F64
                          : DType::F32;
  auto number = [&](size_t i) { return Expr(b, b.reshape(c[i], Dims())).as(dtype); };
  // Mels but for a factor, which cancels.
  auto melsOf = [&](size_t i) { return (number(i) / 700).apply(Unary::Log1p); };
  const Expr count = number(0).as(DType::I32);
  const Expr mels =
      upTo(b, count + 2, dtype) * ((melsOf(4) - melsOf(3)) / (number(0) + 2)) + melsOf(3);
  const Expr edges = floor(mels.apply(Unary::Expm1) * 700 * (number(1) + 1) / number(2));
  auto from = [&](int64_t first) {
    return edges.with(sliceAlong(b, edges, 0, first, count.value));
  };
  const Expr bins = upTo(b, number(1).as(DType::I32) / 2 + 1, dtype).expand(1);
  const Expr rising = (bins - from(0)) / max(from(1) - from(0), 1);
  const Expr falling = (from(2) - bins) / max(from(2) - from(1), 1);
  return equal(bins, from(1))
      .choose(1, max(min(rising, falling), 0.0))
      .as(c.dtype("output_datatype", DType::F32));
}

} // namespace

void addSignalOps(Operators &rows) {
  rows.addWidened("DFT", lowerDft);
  rows.addWidened("STFT", lowerStft);
  rows.add("HannWindow", [](Call &c) { return lowerWindow(c, {0.5, 0.5}); });
  rows.add("BlackmanWindow", [](Call &c) { return lowerWindow(c, {0.42, 0.5, 0.08}); });
  rows.add("HammingWindow", [](Call &c) {
    const bool isOld = c.version() < 29;
    return lowerWindow(
        c, {c.real("alpha", isOld ? 25.0 / 46 : 0.54), c.real("beta", isOld ? 21.0 / 46 : 0.46)});
  });
  rows.add("MelWeightMatrix", lowerMelMatrix);
}

} // namespace lathe::onnx
