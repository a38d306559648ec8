// Bluestein's algorithm: a transform of any length is a convolution with a chirp. That is done by
// transforms of a square length, side * side, each of which is two matrix products.
#include "Import/Chirp.h"

#include "Dialect/NN/Analysis/Match.h"

#include <numbers>

namespace lathe::nn {
namespace {

Parts operator*(const Parts &x, const Parts &y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

Parts conjugated(const Parts &x) { return {x.real, -x.imaginary}; }

Parts matmul(const Parts &x, const Parts &y) {
  auto times = [](Expr p, Expr q) { return p.with(p.b->matmul(p, q)); };
  return {times(x.real, y.real) - times(x.imaginary, y.imaginary),
          times(x.real, y.imaginary) + times(x.imaginary, y.real)};
}

/// exp(-2 pi i count / period). The integers are reduced first, or the angle would be coarse.
Parts rotation(Expr count, Expr period, DType dtype) {
  const Expr angle =
      count.apply(Binary::FloorMod, period).as(dtype) / period.as(dtype) * (-2 * std::numbers::pi);
  return {cos(angle), sin(angle)};
}

} // namespace

Parts Parts::of(Builder &b, Value complex) {
  if (BinaryOp joined = matchBinary(complex, Binary::Complex);
      joined && specOf(joined.getLhs()).isStatic() &&
      specOf(joined.getLhs()) == specOf(joined.getRhs()))
    return {{b, joined.getLhs()}, {b, joined.getRhs()}};
  return {Expr(b, complex).apply(Unary::Real), Expr(b, complex).apply(Unary::Imag)};
}

Parts chirpTransform(const Parts &x) {
  Builder &b = *x.real.b;
  const DType dtype = dtypeOf(x.real.value);
  const Expr length(b, b.dim(x.real, -1));
  const Expr side = sqrt((length * 2).as(DType::F32)).as(DType::I32) + 1;
  const Expr padded = side * side;
  auto chirpAt = [&](Expr places) {
    const Expr wide = places.as(DType::I64);
    return rotation(wide * wide, length.as(DType::I64) * 2, dtype);
  };
  const Expr products = upTo(b, side).expand(1) * upTo(b, side);
  const Parts matrix = rotation(products, side, dtype);
  const Parts twiddles = rotation(products, padded, dtype);
  auto asSquares = [&](Value rows) {
    return b.reshape(rows, sizes(b, {b.dim(rows, 0), side.value, side.value}));
  };
  // The spectrum is left transposed, and the inverse takes it so.
  auto spectrumOf = [&](const Parts &rows) {
    return matmul(matmul(matrix, rows.map(asSquares)) * twiddles, matrix);
  };

  const Parts chirp = chirpAt(upTo(b, length));
  const Parts signal = (x * chirp).map([&](Value part) {
    const Value rows = b.mergeAxes(part, {rankOf(part) - 1, 1});
    return padAlong(b, rows, 1, int64_t{0}, (padded - length).value);
  });
  const Expr place = upTo(b, padded).expand(0);
  const Parts filter = conjugated(chirpAt(min(place, padded - place)));
  const Parts product = conjugated(spectrumOf(signal) * spectrumOf(filter));
  const Parts convolved = conjugated(matmul(matrix, matmul(product, matrix) * twiddles));
  return chirp * convolved.map([&](Value part) {
    const Value rows = sliceAlong(b, b.mergeAxes(part, {1, 2}), 1, int64_t{0}, length.value);
    return b.div(b.reshape(rows, b.shape(x.real)), padded.as(dtype));
  });
}

Parts realChirpTransform(Builder &b, Value x) {
  const Value half = Expr(b, b.dim(x, -1)) / 2 + 1;
  return chirpTransform({{b, x}, {b, b.fillLike(x, 0)}}).map([&](Value part) {
    return sliceAlong(b, part, -1, int64_t{0}, half);
  });
}

} // namespace lathe::nn
