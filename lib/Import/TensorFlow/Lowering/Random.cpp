// Random ops. They follow the same distributions as TensorFlow's, but draw other numbers.
#include "Dialect/NN/Build/Idioms.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// Draws again wherever a number is more than two deviations out.
Values lowerTruncatedNormal(Builder &b, Node &n) {
  auto fresh = [&] { return draw(b, n, n[0], Distribution::Normal, n.dtype("dtype")); };
  auto isOutside = [&](Value x) {
    return b.binary(Binary::GreaterEqual, b.unary(Unary::Abs, x), 2);
  };
  return b.loop(
      b.fill(n[0], n.dtype("dtype"), 2),
      [&](ValueRange v) { return b.reduce(Reduction::Any, flatten(b, isOutside(v[0])), 0); },
      [&](ValueRange v) -> Values { return b.select(isOutside(v[0]), fresh(), v[0]); });
}

/// (shape, low, high). A float32 has 24 random bits, so two make each integer.
Values lowerUniformInt(Builder &b, Node &n) {
  const Value halves =
      b.cast(b.mul(draw(b, n, sizes(b, {2, n[0]}), Distribution::Uniform), 0x1p23), DType::I64);
  const Value bits = b.add(b.mul(elementOf(b, halves, 0), 0x1p23), elementOf(b, halves, 1));
  const Value low = b.cast(n[1], DType::I64);
  return b.cast(b.add(b.binary(Binary::FloorMod, bits, b.sub(b.cast(n[2], DType::I64), low)), low),
                dtypeOf(n[1]));
}

Values lowerShuffle(Builder &b, Node &n) {
  if (rankOf(n[0]) == 0)
    return n[0];
  return b.gather(n[0], b.makeSeveral<TopKOp>(2, draw(b, n, b.dims(n[0], 0), Distribution::Uniform),
                                              b.dim(n[0], 0))[1]);
}

} // namespace

void addRandomOps(Operators &rows) {
  rows.add("RandomUniform", [](Builder &b, Node &n) -> Values {
    return draw(b, n, n[0], Distribution::Uniform, n.dtype("dtype"));
  });
  rows.add("RandomStandardNormal", [](Builder &b, Node &n) -> Values {
    return draw(b, n, n[0], Distribution::Normal, n.dtype("dtype"));
  });
  rows.add("TruncatedNormal", lowerTruncatedNormal);
  rows.add("RandomUniformInt", lowerUniformInt);
  rows.add("Multinomial", [](Builder &b, Node &n) -> Values {
    return lowerMultinomial(b, n, n.dtype("output_dtype", DType::I64));
  });
  rows.add("RandomShuffle", lowerShuffle);
}

} // namespace lathe::tf
