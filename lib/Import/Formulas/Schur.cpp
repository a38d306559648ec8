// The eigenvalues of any real matrix, from its complex Schur form. Complex numbers are pairs of
// real tensors here, as targets have few complex kernels.
#include "Import/Formulas/Matrices.h"

namespace lathe::nn::matrix {
namespace {

struct Complex {
  Expr re, im;

  Complex map(function_ref<Expr(Expr)> linear) const { return {linear(re), linear(im)}; }
  /// Zero where `holds` is false.
  [[nodiscard]] Complex where(Expr holds) const {
    return map([&](Expr x) { return holds.choose(x, 0.0); });
  }
  [[nodiscard]] Complex sumDown() const {
    return map([](Expr x) { return x.sum(-2, true); });
  }
  [[nodiscard]] Complex conjugate() const { return {re, -im}; }
  [[nodiscard]] Complex adjoint() const { return conjugate().map(transposed); }
  [[nodiscard]] Expr squared() const { return re * re + im * im; }

  Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
  Complex operator*(Expr x) const { return {re * x, im * x}; }
};

Complex asComplex(Expr x) { return {x, x.with(x.b->fillLike(x, 0))}; }
Complex complexAt(Builder &b, ValueRange all, size_t i) { return {{b, all[i]}, {b, all[i + 1]}}; }
Complex productOf(Complex x, Complex y) {
  return {product(x.re, y.re) - product(x.im, y.im), product(x.re, y.im) + product(x.im, y.re)};
}
Expr isDiagonal(Expr a) { return equal(rowNumbers(a), columnNumbers(a)); }
Expr inverseOrZero(Expr x) { return (x > 0).choose(1 / x, 0.0); }
Complex withUnitColumns(Complex x) { return x * inverseOrZero(sqrt(x.squared().sum(-2, true))); }
double epsilonOf(Expr a) { return dtypeOf(a.value) == DType::F64 ? 0x1p-52 : 0x1p-23; }

/// Scales d, as [..., n, 1], that give each row of a[i, j] d[j] / d[i] the length of its column.
/// Without them the small eigenvalues of a badly scaled matrix are lost.
Expr balance(Expr a) {
  constexpr int kSteps = 16;
  Builder &b = *a.b;
  return a.with(repeat(b, b.index(kSteps), b.fillLike(a.at(0), 1), [&](Expr, ValueRange now) {
    const Expr d(b, now[0]);
    const Expr magnitudes = abs(a) * (transposed(d) / d);
    const Expr rows = magnitudes.sum(-1, true);
    const Expr columns = transposed(magnitudes.sum(-2, true));
    return Values((min(rows, columns) > 0).choose(d * sqrt(sqrt(rows / columns)), d));
  })[0]);
}

/// Q and R of complex matrices.
std::pair<Complex, Complex> factorComplexQr(Complex a) {
  Builder &b = *a.re.b;
  const Complex one = asComplex(identityFor(a.re));
  const Values result = forEachIndex(
      b, b.sub(b.dim(a.re, -1), 1), Values{one.re, one.im, a.re, a.im},
      [&](Value index, ValueRange now) -> Values {
        const Expr k(b, index);
        Complex q = complexAt(b, now, 0);
        Complex r = complexAt(b, now, 2);
        const Complex column = r.map([&](Expr x) { return columnOf(x, k); });
        const Complex head = column.map([&](Expr x) { return rowOf(x, k); });
        const Complex tail = column.where(rowNumbers(a.re) > k);
        const Expr tailSquared = tail.squared().sum(-2, true);
        const Expr size = sqrt(head.squared());
        const Complex phase{(size > 0).choose(head.re / size, 1.0), head.im * inverseOrZero(size)};
        const Complex first = head + phase * sqrt(head.squared() + tailSquared);
        const Complex v = tail + first.where(equal(rowNumbers(a.re), k));
        const Complex scaled = v * (tailSquared > std::pow(epsilonOf(a.re), 4))
                                       .choose(2 / (first.squared() + tailSquared), 0.0);
        q = q - productOf(q, scaled) * v.adjoint();
        r = r - scaled * productOf(v.adjoint(), r);
        return {q.re, q.im, r.re, r.im};
      });
  return {complexAt(b, result, 0), complexAt(b, result, 2).map(upperOf)};
}

/// a = z t z*, with t upper triangular, for `a` of norm 1. `last` is 0 where that was reached.
struct Schur {
  Complex t, z;
  Expr last;
};

/// Shifted QR steps on the rows up to `last`, until that row is negligible left of its diagonal.
Schur factorSchur(Expr a) {
  constexpr int kStepsPerRow = 60;
  constexpr int kStepsPerNudge = 5;
  Builder &b = *a.b;
  const Expr size(b, b.dim(a, -1));
  const Complex t = asComplex(a);
  const Values start{
      t.re,      t.im, identityFor(a), t.im, b.broadcastTo(size - 1, b.shape(a.at(0).at(0, -2))),
      b.index(0)};
  auto goesOn = [&](ValueRange now) -> Value {
    return Expr(b, b.reduce(Reduction::Any, flatten(b, Expr(b, now[4]) > 0), 0)) &
           (Expr(b, now[5]) < size * kStepsPerRow);
  };
  const Values result = b.loop(start, goesOn, [&](ValueRange now) -> Values {
    const Expr last(b, now[4]);
    const Expr step(b, now[5]);
    const Expr isBeside = equal(rowNumbers(a), last) & (columnNumbers(a) < last);
    auto lengthBeside = [&](Complex x) {
      return sqrt(isBeside.choose(x.squared(), 0.0).sum({-2, -1}, true));
    };
    Complex t = complexAt(b, now, 0);
    // A nudge takes the shift off the real axis, and out of any cycle.
    const Expr nudge =
        equal(step.apply(Binary::FloorMod, kStepsPerNudge), 0.0).choose(lengthBeside(t), 0.0);
    const Complex corner = t.where(isDiagonal(a) & equal(rowNumbers(a), last)).map([](Expr x) {
      return x.sum({-2, -1}, true);
    });
    const Complex shift =
        (corner + Complex{nudge * 0.3, nudge * 0.6}).where(isDiagonal(a) & (rowNumbers(a) <= last));
    const auto [q, r] = factorComplexQr(t - shift);
    t = productOf(r, q) + shift;
    const Complex z = productOf(complexAt(b, now, 2), q);
    const Expr isSplit = (lengthBeside(t) <= epsilonOf(a)) & (last > 0);
    t = t.where((isBeside & isSplit).apply(Unary::Not));
    return {t.re, t.im, z.re, z.im, last - isSplit.as(DType::I32), step + 1};
  });
  return {complexAt(b, result, 0), complexAt(b, result, 2), {b, result[4]}};
}

/// The eigenvectors of an upper triangle, all at once by back substitution.
Complex vectorsOf(Complex t) {
  Builder &b = *t.re.b;
  const Expr size(b, b.dim(t.re, -1));
  const Complex values = t.where(isDiagonal(t.re)).sumDown();
  const Complex one = asComplex(identityFor(t.re));
  const double epsilon = epsilonOf(t.re);
  return complexAt(
      b,
      forEachIndex(b, size - 1, Values{one.re, one.im},
                   [&](Value step, ValueRange now) {
                     const Expr k = size - 2 - Expr(b, step);
                     Complex x = complexAt(b, now, 0);
                     Complex gap = values - values.map([&](Expr y) { return columnOf(y, k); });
                     gap.re = (gap.squared() < epsilon * epsilon).choose(epsilon, gap.re);
                     const Complex row = productOf(t.map([&](Expr y) { return rowOf(y, k); }), x) *
                                         gap.conjugate() * (1 / gap.squared());
                     x = withUnitColumns(
                         x + row.where(equal(rowNumbers(t.re), k) & (columnNumbers(t.re) > k)));
                     return Values{x.re, x.im};
                   }),
      0);
}

/// As LAPACK gives them: of length 1, with the largest element real.
Complex normalized(Complex vectors) {
  vectors = withUnitColumns(vectors);
  const Expr isLargest = equal(rowNumbers(vectors.re), rowOfLargest(vectors.squared()));
  return withUnitColumns(vectors * vectors.where(isLargest).sumDown().conjugate());
}

/// Makes a row of eigenvalues exactly real or conjugate, by a mean with the nearest mirror image.
Complex paired(Complex values) {
  const Complex mirrored = values.adjoint();
  const Expr distances = (mirrored - values).squared();
  const Complex partner =
      mirrored.where(equal(rowNumbers(distances), rowOfLargest(-distances))).sumDown();
  const Complex mean = (values + partner) * values.re.with(0.5);
  return {mean.re, (abs(mean.im) > 4 * epsilonOf(mean.im)).choose(mean.im, 0.0)};
}

} // namespace

Eigenpairs eigenpairs(Expr a) {
  Builder &b = *a.b;
  const Expr d = balance(a);
  a = a * (transposed(d) / d);
  const Expr norm = abs(a).sum({-2, -1}, true) / a.with(b.dim(a, -1)).as(dtypeOf(a.value));
  const Schur schur = factorSchur(a * inverseOrZero(norm));
  const Complex values = paired(schur.t.where(isDiagonal(a)).sumDown()) * norm;

  auto falling = [&](Expr row) {
    return b.makeSeveral<TopKOp>(2, b.squeeze(row, -2), b.dim(a, -1))[1];
  };
  const Value byImaginary = falling(values.im);
  const Value order =
      b.gather(byImaginary, falling(reorderColumns(values.re, byImaginary)), -1, rankOf(a) - 2);
  auto finish = [&](Complex vectors) {
    vectors = normalized(vectors).map([&](Expr x) { return reorderColumns(x, order); });
    return vectors.re.apply(Binary::Complex, vectors.im);
  };
  auto turned = [&](Expr x) { return x.with(b.make<ReverseOp>(x.value, b.ints({-2, -1}))); };
  return {
      b.squeeze(reorderColumns(values.re, order), -2),
      b.squeeze(reorderColumns(values.im, order), -2),
      finish(productOf(schur.z, vectorsOf(schur.t.adjoint().map(turned)).map(turned)) * (1 / d)),
      finish(productOf(schur.z, vectorsOf(schur.t)) * d),
      b.squeeze(equal(schur.last, 0.0), {-2, -1})};
}

} // namespace lathe::nn::matrix
