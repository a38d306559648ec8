// Solves and eliminations of real matrices [..., rows, columns], a column at a time.
#include "Import/Formulas/Formula.h"
#include "Import/Formulas/Matrices.h"

namespace lathe::nn {

using namespace matrix;

namespace {

Expr matrices(Builder &b, const Node &n, size_t index = 0) {
  LATHE_REQUIRE(isFloat(dtypeOf(n[index])) && rankOf(n[index]) >= 2,
                "only real matrices are supported, not ", specOf(n[index]));
  return {b, n[index]};
}

/// Where the largest element of column k is, from row k on, as [..., 1, 1].
Expr pivotRow(Expr a, Expr k) {
  return rowOfLargest((rowNumbers(a) >= k).choose(abs(columnOf(a, k)), -1.0));
}

/// x with a x = rhs, by Gauss-Jordan elimination.
Expr solve(Expr a, Expr rhs, bool pivots = true) {
  Builder &b = *a.b;
  const Value count = b.dim(a, -1);
  const Expr solved(b,
                    repeat(b, count, b.concat({a, rhs}, -1), [&](Expr k, ValueRange now) -> Values {
                      Expr both(b, now[0]);
                      if (pivots)
                        both = swapRows(both, k, pivotRow(both, k));
                      const Expr column = columnOf(both, k);
                      const Expr row = rowOf(both, k) / rowOf(column, k);
                      return equal(rowNumbers(both), k).choose(row, both - column * row);
                    })[0]);
  return a.with(b.gather(solved, columnNumbers(rhs).apply(Binary::Add, count), -1));
}

Values lowerCholesky(Builder &b, Node &n) {
  const Expr a = matrices(b, n);
  const Value factored = repeat(b, b.dim(a, -1), a.value, [&](Expr k, ValueRange now) -> Values {
    const Expr rest(b, now[0]);
    const Expr column =
        (rowNumbers(a) >= k).choose(columnOf(rest, k) / sqrt(rowOf(columnOf(rest, k), k)), 0.0);
    return equal(columnNumbers(a), k).choose(column, rest - column * transposed(column));
  })[0];
  return (rowNumbers(a) >= columnNumbers(a)).choose(factored, 0.0);
}

/// What TensorFlow gives for a result that was not asked for.
Value nothingLike(Expr a) { return a.b->fill(a.b->ints(0), dtypeOf(a.value), 0); }

Values lowerEigh(Builder &b, Node &n) {
  const auto [values, vectors] = symmetricEigenpairs(matrices(b, n));
  return {values, n.flag("compute_v", true) ? vectors.value : nothingLike(values)};
}

Values lowerSvd(Builder &b, Node &n) {
  const Expr a = matrices(b, n);
  if (!n.flag("compute_uv", true))
    return {factorSvd(a, SvdVectors::None).values, nothingLike(a), nothingLike(a)};
  const Svd svd = factorSvd(a, n.flag("full_matrices") ? SvdVectors::Full : SvdVectors::Thin);
  return {svd.values, svd.u, svd.v};
}

Values lowerTriangularSolve(Builder &b, Node &n) {
  const Expr a = matrices(b, n);
  const Expr rhs = matrices(b, n, 1);
  // The batch axes broadcast.
  auto batchOf = [&](Expr x) { return x.with(b.fillLike(x.at(0).at(0, -2), 0)); };
  return solveTriangular((n.flag("adjoint") ? transposed(a) : a) + batchOf(rhs), rhs + batchOf(a),
                         n.flag("lower", true) != n.flag("adjoint"));
}

/// (matrix, rhs, regularizer), by the normal equations.
Values lowerLeastSquares(Builder &b, Node &n) {
  const Expr a = matrices(b, n);
  LATHE_REQUIRE(n.flag("fast", true), "only fast=True is supported");
  LATHE_REQUIRE(isStatic({dimOf(a, -2), dimOf(a, -1)}), "the matrix's sizes must be known");
  const bool tall = dimOf(a, -2) >= dimOf(a, -1);
  const Expr gram = product(a, a, tall, !tall);
  const Expr damped = gram + identityFor(gram) * Expr(b, n[2]).as(dtypeOf(a.value));
  return tall ? solve(damped, product(a, {b, n[1]}, true))
              : product(a, solve(damped, {b, n[1]}), true);
}

/// Denman and Beavers' iteration.
Values lowerSquareRoot(Builder &b, Node &n) {
  constexpr int kSteps = 30;
  const Expr a = matrices(b, n);
  return repeat(b, b.index(kSteps), Values{a, identityFor(a)}, [&](Expr, ValueRange now) -> Values {
    const Expr root(b, now[0]);
    const Expr inverse(b, now[1]);
    return {(root + solve(inverse, identityFor(a))) * 0.5,
            (inverse + solve(root, identityFor(a))) * 0.5};
  })[0];
}

/// From the diagonals above, on and below the main one, each [..., 1, size].
Expr tridiagonal(Expr above, Expr main, Expr below) {
  const Expr offset = columnNumbers(main) - rowNumbers(transposed(main));
  return equal(offset, 0.0)
      .choose(transposed(main),
              equal(offset, 1.0)
                  .choose(transposed(above), equal(offset, -1.0).choose(transposed(below), 0.0)));
}

Values lowerCross(Builder &b, Node &n) {
  auto turned = [&](size_t operand, int64_t by) {
    return Expr(b, b.gather(n[operand], b.ints({by, (by + 1) % 3, (by + 2) % 3}), -1));
  };
  return turned(0, 1) * turned(1, 2) - turned(0, 2) * turned(1, 1);
}

} // namespace

Lu factorLu(Expr a) {
  Builder &b = *a.b;
  const Expr order(b, b.broadcastTo(rowNumbers(a), b.shape(a.at(0))));
  const Values result = repeat(
      b, shortSideOf(a), Values{a, order, b.fillLike(a.at(0).at(0, -2), 1), order},
      [&](Expr k, ValueRange now) -> Values {
        const Expr pivot = pivotRow({b, now[0]}, k);
        const Expr swapped = swapRows({b, now[0]}, k, pivot);
        const Expr column = columnOf(swapped, k);
        const Expr head = rowOf(column, k);
        const Expr below = rowNumbers(a) > k;
        const Expr scaled = (below & (abs(head) > 0)).choose(column / head, 0.0);
        const Expr rest = swapped - scaled * (columnNumbers(a) > k).choose(rowOf(swapped, k), 0.0);
        return {(below & equal(columnNumbers(a), k)).choose(scaled, rest),
                swapRows({b, now[1]}, k, pivot), equal(pivot, k).choose(now[2], -Expr(b, now[2])),
                equal(rowNumbers(a), k).choose(pivot, now[3])};
      });
  return {{b, result[0]},
          {b, b.squeeze(result[1], -1)},
          {b, b.squeeze(result[2], {-2, -1})},
          {b, b.squeeze(result[3], -1)}};
}

Expr solveTriangular(Expr a, Expr rhs, bool lower) {
  // Elimination is plain substitution only on a lower triangle, so an upper one is turned over.
  auto turned = [&](Expr x, Dims axes) {
    return lower ? x : x.with(a.b->make<ReverseOp>(x.value, a.b->ints(axes)));
  };
  const Expr triangle = (rowNumbers(a) >= columnNumbers(a)).choose(turned(a, {-2, -1}), 0.0);
  return turned(solve(triangle, turned(rhs, -2), false), -2);
}

void addLinearAlgebraFormulas(FormulaTable &rows) {
  rows.add("MatrixInverse", [](Builder &b, Node &n) -> Values {
    const Expr a = matrices(b, n);
    return solve(n.flag("adjoint") ? transposed(a) : a, identityFor(a));
  });
  rows.add("MatrixSolve", [](Builder &b, Node &n) -> Values {
    return solve(n.flag("adjoint") ? transposed(matrices(b, n)) : matrices(b, n),
                 matrices(b, n, 1));
  });
  rows.add("MatrixTriangularSolve", lowerTriangularSolve);
  rows.add("MatrixSolveLs", lowerLeastSquares);
  rows.add("MatrixSquareRoot", lowerSquareRoot);
  rows.add("MatrixDeterminant", [](Builder &b, Node &n) -> Values {
    const Lu lu = factorLu(matrices(b, n));
    return b.mul(lu.sign, b.reduce(Reduction::Prod, diagonalOf(lu.factors), -1));
  });
  rows.add(
      "LogMatrixDeterminant",
      [](Builder &b, Node &n) -> Values {
        const Lu lu = factorLu(matrices(b, n));
        const Expr pivots = diagonalOf(lu.factors);
        return {b.mul(lu.sign, b.reduce(Reduction::Prod, sign(pivots), -1)),
                log(abs(pivots)).sum(-1)};
      },
      "sign log_abs_determinant");
  rows.add(
      "Lu",
      [](Builder &b, Node &n) -> Values {
        const Lu lu = factorLu(matrices(b, n));
        return {lu.factors, lu.order.as(n.dtype("output_idx_type", DType::I32))};
      },
      "lu p");
  rows.add("Cholesky", lowerCholesky);
  rows.add(
      "Qr",
      [](Builder &b, Node &n) -> Values {
        const auto [q, r] = factorQr(matrices(b, n), n.flag("full_matrices"));
        return {q, r};
      },
      "q r");
  rows.add("Svd", lowerSvd, "s u v");
  rows.add("SelfAdjointEigV2", lowerEigh, "e v");
  rows.add("TridiagonalSolve", [](Builder &b, Node &n) -> Values {
    const Expr bands = matrices(b, n);
    return solve(tridiagonal(bands.at(0, -2), bands.at(1, -2), bands.at(2, -2)), matrices(b, n, 1));
  });
  rows.add("TridiagonalMatMul", [](Builder &b, Node &n) -> Values {
    return product(tridiagonal(matrices(b, n), {b, n[1]}, {b, n[2]}), {b, n[3]});
  });
  rows.add("Cross", lowerCross);
}

} // namespace lathe::nn
