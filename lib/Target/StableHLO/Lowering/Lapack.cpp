// The LAPACK routines that JAX calls on the CPU, for real matrices.
#include "Import/Formulas/Formula.h"
#include "Import/Formulas/Matrices.h"
#include "Target/StableHLO/Lowering/Families.h"

namespace lathe::hlo {
namespace {

using namespace nn;
using namespace nn::matrix;

/// LAPACK's settings are letters.
bool says(const Node &n, StringRef setting, char letter) { return n.integer(setting) == letter; }

/// LAPACK's status for each matrix: 0 for success.
Value statusOf(Builder &b, Value matrices) {
  return b.cast(logicalNot(b, b.reduce(Reduction::All, isFinite(b, matrices), {-2, -1})),
                DType::I32);
}

Expr operand(Builder &b, const Node &n, size_t i = 0) {
  LATHE_REQUIRE(isFloat(dtypeOf(n[i])) && rankOf(n[i]) >= 2, "it needs real matrices, not ",
                specOf(n[i]));
  return {b, n[i]};
}

Values lowerTrsm(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() == 2, "it must have two operands");
  return solveSystem(
      b, n,
      {says(n, "uplo", 'L'), says(n, "side", 'L'), says(n, "diag", 'U'), !says(n, "trans_x", 'N')});
}

Values lowerPotrf(Builder &b, Node &n) {
  const Value factor = choleskyOf(b, n, says(n, "uplo", 'U'));
  return {factor, statusOf(b, factor)};
}

Values lowerGetrf(Builder &b, Node &n) {
  const Expr a = operand(b, n);
  const Lu lu = factorLu(a);
  return {lu.factors, sliceAlong(b, lu.swaps + 1, -1, int64_t{0}, shortSideOf(a)),
          statusOf(b, b.fillLike(a, 0))};
}

Values lowerSyevd(Builder &b, Node &n) {
  const Expr a = operand(b, n);
  const auto [values, vectors] = symmetricEigenpairs(says(n, "uplo", 'U') ? transposed(a) : a);
  return {vectors, values, statusOf(b, vectors)};
}

Values lowerGeev(Builder &b, Node &n) {
  const Eigenpairs pairs = eigenpairs(operand(b, n));
  return {pairs.real, pairs.imaginary, pairs.left, pairs.right,
          b.cast(logicalNot(b, pairs.hasConverged), DType::I32)};
}

Values lowerGeqrf(Builder &b, Node &n) {
  const Reflections reflections = reflect(operand(b, n));
  return {reflections.factors, reflections.scales};
}

Values lowerGeqp3(Builder &b, Node &n) {
  LATHE_REQUIRE(uniformValue(n[1]) == 0, "columns that must come first are not supported");
  const auto [reflections, order] = reflectWithPivots(operand(b, n));
  return {reflections.factors, order + 1, reflections.scales};
}

Values lowerOrgqr(Builder &b, Node &n) {
  const Expr a = operand(b, n);
  return Reflections{a, {b, n[1]}}.times(identityFor(a, b.dim(a, -1)));
}

Values lowerOrmqr(Builder &b, Node &n) {
  const Reflections q{operand(b, n), {b, n[1]}};
  const Expr c = operand(b, n, 2);
  return n.flag("left") ? q.times(c, n.flag("transpose"))
                        : transposed(q.times(transposed(c), !n.flag("transpose")));
}

/// The first result is scratch, and so are the vectors if they are not asked for.
Values lowerSvd(Builder &b, Node &n) {
  const Expr a = operand(b, n);
  if (says(n, "mode", 'N'))
    return {a, factorSvd(a, SvdVectors::None).values, a, a, statusOf(b, a)};
  LATHE_REQUIRE(says(n, "mode", 'A') || says(n, "mode", 'S'), "its mode is not supported");
  const Svd svd = factorSvd(a, says(n, "mode", 'A') ? SvdVectors::Full : SvdVectors::Thin);
  return {a, svd.values, svd.u, transposed({b, svd.v}), statusOf(b, a)};
}

/// (below, main, above, right side). The diagonals come back as scratch.
Values lowerGtsv(Builder &b, Node &n) {
  const Value solved =
      formula(b, n, "TridiagonalSolve", {b.stack({n[2], n[1], n[0]}, -2), n[3]})[0];
  return {n[0], n[1], n[2], solved, statusOf(b, solved)};
}

} // namespace

nn::Lowering findLapackRoutine(StringRef target) {
  static const Lowerings routines{
      {"geev", lowerGeev},   {"geqp3", lowerGeqp3}, {"geqrf", lowerGeqrf}, {"gesdd", lowerSvd},
      {"gesvd", lowerSvd},   {"getrf", lowerGetrf}, {"gtsv", lowerGtsv},   {"orgqr", lowerOrgqr},
      {"ormqr", lowerOrmqr}, {"potrf", lowerPotrf}, {"syevd", lowerSyevd}, {"trsm", lowerTrsm}};
  const bool isReal = target.consume_front("lapack_s") || target.consume_front("lapack_d");
  return isReal && target.consume_back("_ffi") ? routines.lookup(target) : nullptr;
}

} // namespace lathe::hlo
