// QR by Householder reflections, with LAPACK's choice of signs, which TensorFlow shares.
#include "Import/Formulas/Matrices.h"

namespace lathe::nn::matrix {
namespace {

/// Zeroes column k below the diagonal, and keeps the reflection there. `scales` is [..., 1, n].
Values reflectColumn(Expr a, Expr scales, Expr k) {
  const Expr given = (rowNumbers(a) >= k).choose(columnOf(a, k), 0.0);
  const Expr column = given / magnitudeOf(given);
  const Expr head = rowOf(column, k);
  const Expr isBelow = rowNumbers(a) > k;
  const Expr tail = isBelow.choose(column, 0.0);
  const Expr tailSquared = (tail * tail).sum(-2, true);
  const Expr norm = sqrt(head * head + tailSquared);
  const Expr target = (head >= 0).choose(-norm, norm);
  const Expr reflects = tailSquared > 0;
  const Expr v = equal(rowNumbers(a), k).choose(1.0, reflects.choose(tail / (head - target), 0.0));
  const Expr scale = reflects.choose((target - head) / target, 0.0);
  const Expr rest = a - v * scale * (columnNumbers(a) >= k).choose(product(v, a, true), 0.0);
  return {(isBelow & equal(columnNumbers(a), k)).choose(v, rest),
          equal(columnNumbers(a), k).choose(scale, scales)};
}

Reflections packed(Expr a, ValueRange state) {
  Builder &b = *a.b;
  return {{b, state[0]}, {b, b.gather(b.squeeze(state[1], -2), upTo(b, shortSideOf(a)), -1)}};
}

} // namespace

Expr Reflections::times(Expr c, bool isTransposed) const {
  Builder &b = *c.b;
  const Expr count(b, b.dim(scales, -1));
  return c.with(repeat(b, count, c.value, [&](Expr step, ValueRange now) -> Values {
    const Expr k = isTransposed ? step : count - 1 - step;
    const Expr v = equal(rowNumbers(factors), k)
                       .choose(1.0, (rowNumbers(factors) > k).choose(columnOf(factors, k), 0.0));
    const Expr x(b, now[0]);
    return x - v * columnOf(scales.expand(-2), k) * product(v, x, true);
  })[0]);
}

Reflections reflect(Expr a) {
  Builder &b = *a.b;
  return packed(a, repeat(b, shortSideOf(a), Values{a, b.fillLike(a.at(0, -2), 0)},
                          [&](Expr k, ValueRange now) {
                            return reflectColumn({b, now[0]}, {b, now[1]}, k);
                          }));
}

std::pair<Reflections, Expr> reflectWithPivots(Expr a) {
  Builder &b = *a.b;
  const Expr places = rowNumbers(transposed(a));
  const Values start{a, b.fillLike(a.at(0, -2), 0),
                     b.broadcastTo(places, b.shape(transposed(a).at(0)))};
  const Values result = repeat(b, shortSideOf(a), start, [&](Expr k, ValueRange now) {
    const Expr columns = transposed({b, now[0]});
    const Expr rest = (columnNumbers(columns) >= k).choose(columns / magnitudeOf(columns), 0.0);
    const Expr lengths = (rest * rest).sum(-1, true);
    const Expr longest = rowOfLargest((places >= k).choose(lengths, -1.0));
    Values next = reflectColumn(transposed(swapRows(columns, k, longest)), {b, now[1]}, k);
    next.push_back(swapRows({b, now[2]}, k, longest));
    return next;
  });
  return {packed(a, result), {b, b.squeeze(result[2], -1)}};
}

std::pair<Expr, Expr> factorQr(Expr a, bool full) {
  const Reflections reflections = reflect(a);
  const Expr r = upperOf(reflections.factors);
  if (full)
    return {reflections.times(identityFor(a)), r};
  return {reflections.times(identityFor(a, shortSideOf(a))),
          r.with(a.b->gather(r, upTo(*a.b, shortSideOf(a)), -2))};
}

} // namespace lathe::nn::matrix
