// Decompositions of functions that few targets have. Each keeps float32's relative precision over
// the whole range.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Chirp.h"
#include "Kernels/ErfcFit.h"
#include "Transforms/Legalize/Strategies.h"

#include <numbers>

namespace lathe::nn {
namespace {

Expr erfcOfPositive(Expr z) {
  const Expr t = 1 / (z * 0.5 + 1);
  return t * exp(polynomial(t - 0.5, kernels::kErfcFit) - z * z);
}

Expr erf(Expr x) {
  // Near 0, 1 - erfc would cancel, so the Taylor series takes over.
  constexpr double kSlope = 2 * std::numbers::inv_sqrtpi;
  constexpr std::array kSeries{-kSlope / 42, kSlope / 10, -kSlope / 3, kSlope};
  const Expr z = abs(x);
  return (z < 0.25).choose(x * polynomial(x * x, kSeries), sign(x) * (1 - erfcOfPositive(z)));
}

/// Near 0 by the series of 2 atanh(x / (2 + x)): 1 + x would round, and vector logarithms are
/// coarse there.
Expr log1p(Expr x) {
  constexpr std::array kSeries{2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0};
  const Expr s = x / (x + 2);
  return (abs(x) < 0.4).choose(s * polynomial(s * s, kSeries), log(x + 1));
}

Values approximateFunction(Builder &b, UnaryOp op) {
  const Expr x(b, op.getInput());
  if (!isFloat(dtypeOf(op)))
    return decline("it is not on floats");
  switch (op.getKind()) {
  case Unary::Erf:
    return erf(x);
  case Unary::Erfc: {
    const Expr tail = erfcOfPositive(abs(x));
    return (x < 0).choose(2 - tail, tail);
  }
  case Unary::Expm1:
    return (x * 0.5).apply(Unary::Tanh) * (exp(x) + 1);
  case Unary::Log1p:
    return log1p(x);
  default:
    return decline("it has no approximation");
  }
}

/// cos and -sin of 2 pi j k / length, as [length, count].
std::pair<Value, Value> fourierMatrices(Builder &b, DType dtype, int64_t length, int64_t count) {
  std::vector<double> cosines;
  std::vector<double> sines;
  for (int64_t i = 0; i < length * count; ++i) {
    const double angle = 2 * std::numbers::pi *
                         static_cast<double>((i / count) * (i % count) % length) /
                         static_cast<double>(length);
    cosines.push_back(std::cos(angle));
    sines.push_back(-std::sin(angle));
  }
  return {b.constant(Tensor::ofDoubles(dtype, {length, count}, cosines)),
          b.constant(Tensor::ofDoubles(dtype, {length, count}, sines))};
}

/// A transform of any length as one matrix product for each axis, while the matrices are small.
Values decomposeFourier(Builder &b, Rfft2dOp op) {
  constexpr int64_t kLongest = 4096;
  const Value x = op.getInput();
  const int64_t height = dimOf(x, -2);
  if (!isStatic({height, dimOf(x, -1)}) || std::max(height, dimOf(x, -1)) > kLongest) {
    auto swapped = [&](const Parts &p) {
      return p.map([&](Value y) { return b.moveAxis(y, -1, -2); });
    };
    const Parts rows = realChirpTransform(b, x);
    return (height == 1 ? rows : swapped(chirpTransform(swapped(rows)))).joined();
  }
  const auto [cosines, sines] = fourierMatrices(b, dtypeOf(x), dimOf(x, -1), dimOf(op, -1));
  const Value real = b.matmul(x, cosines);
  const Value imaginary = b.matmul(x, sines);
  if (height == 1)
    return b.binary(Binary::Complex, real, imaginary);
  const auto [down, across] = fourierMatrices(b, dtypeOf(x), height, height);
  return b.binary(Binary::Complex, b.sub(b.matmul(down, real), b.matmul(across, imaginary)),
                  b.add(b.matmul(down, imaginary), b.matmul(across, real)));
}

} // namespace

void addTranscendentalDecompositions(Rules &rules) {
  rules.add<approximateFunction>();
  rules.add<decomposeFourier>();
}

} // namespace lathe::nn
