// Real matrices [..., rows, columns], and their factorizations.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn::matrix {

/// The positions along the rows, as [rows, 1], and along the columns, as [columns].
inline Expr rowNumbers(Expr a) { return upTo(*a.b, a.b->dim(a, -2)).expand(-1); }
inline Expr columnNumbers(Expr a) { return upTo(*a.b, a.b->dim(a, -1)); }
inline Expr rowOf(Expr a, Expr k) { return a.with(a.b->gather(a, k.expand(0), -2)); }
inline Expr columnOf(Expr a, Expr k) { return a.with(a.b->gather(a, k.expand(0), -1)); }
inline Expr transposed(Expr a) { return a.with(a.b->moveAxis(a, -1, -2)); }
inline Expr product(Expr a, Expr c, bool flipsA = false, bool flipsC = false) {
  return a.with(a.b->matmul(a, c, flipsA, flipsC));
}
inline Expr diagonalOf(Expr a) {
  return equal(rowNumbers(a), columnNumbers(a)).choose(a, 0.0).sum(-2);
}
inline Expr upperOf(Expr a) { return (rowNumbers(a) <= columnNumbers(a)).choose(a, 0.0); }
/// The largest magnitude, or 1 among zeros, as [..., 1, 1]. Divided by it, `a` has squares that
/// neither overflow nor vanish.
inline Expr magnitudeOf(Expr a) {
  const Expr largest = a.with(a.b->reduce(Reduction::Max, abs(a), {-2, -1}, true));
  return (largest > 0).choose(largest, 1.0);
}
/// The smaller of its two sizes.
inline Value shortSideOf(Expr a) { return a.b->min(a.b->dim(a, -2), a.b->dim(a, -1)); }

/// An identity with as many rows as `a` has, for each of its matrices; square by default.
inline Expr identityFor(Expr a, Value columns = {}) {
  Builder &b = *a.b;
  columns = columns ? columns : b.dim(a, -2);
  const Expr ones = equal(rowNumbers(a), upTo(b, columns)).as(dtypeOf(a.value));
  return a.with(b.broadcastTo(ones, sizes(b, {sizesOf(b, a, 0, rankOf(a) - 1), columns})));
}

/// The row of the largest element in each column, as [..., 1, columns].
inline Expr rowOfLargest(Expr a) {
  return a.with(a.b->make<ArgReduceOp>(a.value, a.b->index(-2), Reduction::Max, DType::I32))
      .expand(-2);
}

/// `other` is [..., 1, 1].
inline Expr swapRows(Expr a, Expr k, Expr other) {
  const Expr isOther = equal(rowNumbers(a), other);
  return equal(rowNumbers(a), k)
      .choose(isOther.choose(a, 0.0).sum(-2, true), isOther.choose(rowOf(a, k), a));
}

inline Expr reorderColumns(Expr a, Value order) {
  return transposed(a.with(a.b->gather(transposed(a), order, -2, rankOf(a) - 2)));
}

/// QR as LAPACK packs it: R from the diagonal on, and below it the vectors of the Householder
/// reflections whose product is Q.
struct Reflections {
  Expr factors, scales;

  /// Q c, or the transpose of Q times c.
  [[nodiscard]] Expr times(Expr c, bool isTransposed = false) const;
};
Reflections reflect(Expr a);
/// The same, but each step takes the longest column that is left. Also gives their order.
std::pair<Reflections, Expr> reflectWithPivots(Expr a);
std::pair<Expr, Expr> factorQr(Expr a, bool full);

/// The eigenvalues of symmetric matrices, rising, and their vectors, from the lower triangle.
std::pair<Expr, Expr> symmetricEigenpairs(Expr a);

struct Svd {
  Value values, u, v;
};
enum class SvdVectors : uint8_t { None, Thin, Full };
Svd factorSvd(Expr a, SvdVectors vectors);

/// The eigenvalues of any square matrices, by falling real part, and their complex vectors.
struct Eigenpairs {
  Value real, imaginary, left, right;
  /// A bool for each matrix.
  Value hasConverged;
};
Eigenpairs eigenpairs(Expr a);

} // namespace lathe::nn::matrix
