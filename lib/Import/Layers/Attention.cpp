#include "Import/Layers/Attention.h"

#include "Import/Layers/Axes.h"

namespace lathe::nn {
namespace {

/// x * y, where neighbouring heads of `x` share one of `y`. They become rows, so nothing is copied.
Value multiplyHeads(Builder &b, Value x, Value y, bool transposes) {
  const int64_t axis = rankOf(x) - 3;
  const int64_t heads = axis < 0 ? 1 : dimOf(x, axis);
  const int64_t shared = rankOf(y) < 3 ? 1 : dimOf(y, -3);
  if (heads <= shared || shared <= 1)
    return b.matmul(x, y, false, transposes);
  LATHE_REQUIRE(heads % shared == 0, heads, " heads of queries cannot share ", shared);
  const Value length = b.dim(x, -2);
  const Value rows =
      reshapeAxes(b, x, axis, axis + 2, {shared, b.mul(length, b.index(heads / shared))});
  return reshapeAxes(b, b.matmul(rows, y, false, transposes), axis, axis + 2, {heads, length});
}

} // namespace

Value splitHeads(Builder &b, Value x, int64_t heads) {
  LATHE_REQUIRE(heads > 0 && rankOf(x) == 3, specOf(x), " cannot be cut into ", heads, " heads");
  return b.transpose(reshapeAxes(b, x, 2, 3, {heads, b.div(b.dim(x, 2), b.index(heads))}),
                     {0, 2, 1, 3});
}

Value joinHeads(Builder &b, Value x) {
  return reshapeAxes(b, b.transpose(x, {0, 2, 1, 3}), 2, 4, {b.mul(b.dim(x, 1), b.dim(x, 3))});
}

Value biasOfMask(Builder &b, Value mask, DType dtype) {
  return dtypeOf(mask) == DType::Bool ? b.select(mask, b.scalar(dtype, 0), -kInfinity)
                                      : b.cast(mask, dtype);
}

Value softmaxUnderMask(Builder &b, Value scores, Value bias) {
  if (auto choice = bias.getDefiningOp<SelectOp>(); choice &&
                                                    uniformValue(choice.getOnTrue()) > -kInfinity &&
                                                    uniformValue(choice.getOnFalse()) > -kInfinity)
    return b.make<SoftmaxOp>(b.add(scores, bias));
  bias = withRank(b, bias, 1);
  const Value isSeen =
      b.reduce(Reduction::Any, b.binary(Binary::NotEqual, bias, -kInfinity), -1, true);
  if (isConstant(isSeen) && llvm::all_of(constantValue(isSeen).values<bool>(), std::identity()))
    return b.make<SoftmaxOp>(b.add(scores, bias));
  return b.mul(b.make<SoftmaxOp>(b.add(scores, b.select(isSeen, bias, 0.0))),
               b.cast(isSeen, dtypeOf(scores)));
}

void Attention::addMask(Builder &b, Value mask) {
  const Value added = biasOfMask(b, mask, dtypeOf(queries));
  bias = bias ? b.add(bias, added) : added;
}

void Attention::addWindow(Builder &b, Value offset, int64_t before, int64_t after) {
  const Expr ahead =
      upTo(b, b.dim(keys, -2)) - (upTo(b, b.dim(queries, -2)).expand(1) + Expr(b, offset));
  if (after >= 0)
    addMask(b, ahead <= static_cast<double>(after));
  if (before >= 0)
    addMask(b, ahead >= static_cast<double>(-before));
}

Attended attend(Builder &b, const Attention &attention) {
  const Expr product(b, multiplyHeads(b, attention.queries, attention.keys, true));
  const Expr width = Expr(b, b.dim(attention.queries, -1)).as(dtypeOf(product.value));
  const Expr scores =
      product * (attention.scale ? product.with(*attention.scale) : 1 / sqrt(width));
  const double cap = attention.softCap;
  const Expr capped = cap > 0 ? (scores / cap).apply(Unary::Tanh) * cap : scores;
  const Value probabilities =
      attention.bias && !attention.isBiasFinite
          ? softmaxUnderMask(b, capped, attention.bias)
          : b.make<SoftmaxOp>(attention.bias ? b.add(capped, attention.bias) : capped.value);
  return {multiplyHeads(b, probabilities, attention.values, attention.areValuesTransposed), scores,
          capped, probabilities};
}

Value rotate(Builder &b, Value x, Value cosines, Value sines, bool pairsNeighbours) {
  const int64_t pairs = dimOf(cosines, -1);
  const int64_t last = rankOf(x) - 1;
  LATHE_REQUIRE(pairs > 0 && dimOf(x, -1) >= 2 * pairs, "its angles ", specOf(cosines),
                " do not suit ", specOf(x));
  const Expr first(b, pairsNeighbours ? sliceRange(b, x, -1, int64_t{0}, 2 * pairs, 2)
                                      : b.slice(x, -1, 0, pairs));
  const Expr second(b, pairsNeighbours ? sliceRange(b, x, -1, 1, 2 * pairs, 2)
                                       : b.slice(x, -1, pairs, pairs));
  const Expr cosine(b, cosines);
  const Expr sine(b, sines);
  Values parts{first * cosine - second * sine, first * sine + second * cosine};
  if (pairsNeighbours)
    parts = reshapeAxes(b, b.stack(parts, -1), last, last + 2, {2 * pairs});
  if (dimOf(x, -1) > 2 * pairs)
    parts.push_back(b.slice(x, -1, 2 * pairs, -1));
  return b.concat(parts, -1);
}

} // namespace lathe::nn
