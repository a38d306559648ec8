// Symmetric eigenvalues and singular values, by Jacobi's rotations.
#include "Import/Formulas/Matrices.h"

namespace lathe::nn::matrix {
namespace {

/// One round of Jacobi's method on symmetric `m`: the rotation that zeroes the couplings of
/// disjoint pairs, all at once. In round r, index i is paired with r - i.
Expr jacobiRotation(Expr m, Expr round) {
  Builder &b = *m.b;
  const Expr own = columnNumbers(m);
  const Expr partner = (round - own).apply(Binary::FloorMod, b.dim(m, -1));
  const Expr paired = equal(rowNumbers(m), partner);
  const Expr coupling = paired.choose(m + transposed(m), 0.0).sum(-2);
  const Expr gap = diagonalOf(m) - m.with(b.gather(diagonalOf(m), partner, -1));
  const Expr side = equal(gap, 0.0).choose(sign(own - partner).as(dtypeOf(m.value)), sign(gap));
  const Expr denominator = abs(gap) + sqrt(gap * gap + coupling * coupling);
  const Expr tangent = (denominator > 0).choose(side * coupling / denominator, 0.0).expand(-2);
  const Expr cosine = (tangent * tangent + 1).apply(Unary::Rsqrt);
  return equal(rowNumbers(m), own).choose(cosine, paired.choose(tangent * cosine, 0.0));
}

/// Rotates `a` until it is diagonal, or if one-sided until its columns are orthogonal. Returns it
/// and the product of the rotations.
std::pair<Expr, Expr> rotateToRest(Expr a, bool oneSided) {
  constexpr int kSweeps = 12;
  Builder &b = *a.b;
  const Values result =
      repeat(b, b.mul(b.dim(a, -1), kSweeps), Values{a, identityFor(transposed(a))},
             [&](Expr round, ValueRange now) -> Values {
               const Expr m(b, now[0]);
               const Expr rotation = jacobiRotation(oneSided ? product(m, m, true) : m, round);
               const Expr turned = product(m, rotation);
               return {oneSided ? turned : product(rotation, turned, true),
                       product({b, now[1]}, rotation)};
             });
  return {{b, result[0]}, {b, result[1]}};
}

} // namespace

std::pair<Expr, Expr> symmetricEigenpairs(Expr a) {
  Builder &b = *a.b;
  a = (rowNumbers(a) >= columnNumbers(a)).choose(a, transposed(a));
  const Expr unit = magnitudeOf(a);
  const auto [diagonal, vectors] = rotateToRest(a / unit, false);
  const Values sorted =
      b.makeSeveral<TopKOp>(2, (-diagonalOf(diagonal * unit)).value, b.dim(a, -1));
  return {-Expr(b, sorted[0]), reorderColumns(vectors, sorted[1])};
}

Svd factorSvd(Expr a, SvdVectors vectors) {
  Builder &b = *a.b;
  // Either way round is right. It is cheaper to rotate the shorter side, which a known one may be.
  const bool wide =
      dimOf(a, -2) != kDynamic && (dimOf(a, -1) == kDynamic || dimOf(a, -2) < dimOf(a, -1));
  const Expr unit = magnitudeOf(a);
  const auto [columns, rotations] = rotateToRest((wide ? transposed(a) : a) / unit, true);
  const Value values = b.squeeze(sqrt((columns * columns).sum(-2, true)) * unit, -2);
  const Values sorted = b.makeSeveral<TopKOp>(2, values, b.dim(columns, -1));
  auto leading = [&](Value x) { return sliceAlong(b, x, -1, int64_t{0}, shortSideOf(a)); };
  if (vectors == SvdVectors::None)
    return {leading(sorted[0]), {}, {}};
  // QR normalizes the columns, and finds orthogonal ones where the rank falls short.
  const bool full = vectors == SvdVectors::Full;
  const auto [q, r] = factorQr(reorderColumns(columns, leading(sorted[1])), full);
  const Value lengths =
      padAlong(b, diagonalOf(r), -1, int64_t{0}, b.sub(b.dim(q, -1), b.dim(r, -1)));
  const Value u = (Expr(b, lengths).expand(-2) < 0).choose(-q, q);
  const Value v = reorderColumns(rotations, full ? sorted[1] : leading(sorted[1]));
  return {leading(sorted[0]), wide ? v : u, wide ? u : v};
}

} // namespace lathe::nn::matrix
