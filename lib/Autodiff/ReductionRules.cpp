// Ops that combine elements: along axes, by segment, or by scattering.
#include "Autodiff/Rules.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Kernels/UnaryKind.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

/// Gives each element the reduction of its group, in a shape that broadcasts against it.
using OverGroup = function_ref<Expr(Reduction, Expr)>;

Expr isZero(Expr x) { return equal(x, 0.0).as(DType::I32); }
Expr withoutZeros(Expr x) { return equal(x, 0.0).choose(1.0, x); }

/// The product of the others in the group of each `x`, from how many of the group are 0 and the
/// product of the rest.
Expr productOfOthers(Expr x, Expr zeros, Expr product) {
  return equal(zeros, isZero(x)).choose(product / withoutZeros(x), 0.0);
}

/// The slope of a product, a max or a min by each of its elements. Ties share alike.
Expr slopeOf(Reduction kind, Expr x, OverGroup over) {
  if (kind == Reduction::Prod)
    return productOfOthers(x, over(Reduction::Sum, isZero(x)), over(kind, withoutZeros(x)));
  const Expr wins = equal(x, over(kind, x)).as(dtypeOf(x.value));
  return wins / max(over(Reduction::Sum, wins), 1.0);
}

void reduceRule(RuleContext &s, ReduceOp op) {
  Builder &b = s.b;
  auto over = [&](Reduction kind, Expr x) {
    return x.with(b.make<ReduceOp>(x.value, op.getAxes(), kind, true));
  };
  s.holomorphic([&] {
    Expr g = s.g();
    const std::optional<Shape> axes = constantInts(op.getAxes());
    if (!op.getKeepDims() && axes)
      for (const int64_t axis : resolveAxes(*axes, rankOf(s.x())))
        g = g.expand(axis);
    else if (!op.getKeepDims())
      g = g.with(b.reshape(g, b.shape(over(Reduction::Sum, s.x()))));
    if (op.getKind() == Reduction::Mean) {
      const Value lengths = b.div(b.shape(s.x()), b.max(b.shape(g), 1));
      g = g / g.with(b.reduce(Reduction::Prod, lengths, 0)).as(dtypeOf(g.value));
    }
    if (op.getKind() == Reduction::Sum || op.getKind() == Reduction::Mean)
      s.give(0, b.broadcastTo(g, b.shape(s.x())));
    else
      s.give(0, g * slopeOf(op.getKind(), s.x(), over));
  });
}

void segmentRule(RuleContext &s, SegmentReduceOp op) {
  Builder &b = s.b;
  auto toRows = [&](Value segments) {
    return Expr(b, b.make<GatherOp>(segments, op.getIds(), 0, 0, OutOfRange::Zero));
  };
  auto over = [&](Reduction kind, Expr x) {
    return toRows(b.make<SegmentReduceOp>(x.value, op.getIds(), op.getCount(), kind));
  };
  s.holomorphic([&] {
    const Expr g = toRows(s.g());
    s.give(0, op.getKind() == Reduction::Sum ? g : g * slopeOf(op.getKind(), s.x(), over));
  });
}

void scatterGradients(RuleContext &s, ScatterNdOp op) {
  Builder &b = s.b;
  const Expr g = s.g();
  const Expr x = s.x(0);
  const Expr updates = s.x(2);
  auto taken = [&](Value from) {
    return g.with(b.make<GatherNdOp>(from, op.getIndices(), op.getOutOfRange()));
  };
  auto put = [&](Value into, Value values, std::optional<Binary> combine) {
    return g.with(b.make<ScatterNdOp>(into, op.getIndices(), values, op.getOutOfRange(),
                                      combine ? b.ops.getStringAttr(kindName(*combine)) : nullptr));
  };
  auto give = [&](Value ofInput, Value ofUpdates) {
    s.give(0, ofInput);
    s.give(2, ofUpdates);
  };
  if (!op.getCombine()) {
    // Of the updates that name one slice, only the last counts.
    const Value list = sizesOf(b, op.getIndices(), 0, rankOf(op.getIndices()) - 1);
    const Value numbers = b.reshape(countTo(b, b.reduce(Reduction::Prod, list, 0)), list);
    const Value slices = sliceAlong(b, b.shape(x), 0, int64_t{0}, b.dim(op.getIndices(), -1));
    const Value isLast = equal(taken(put(b.fill(slices, DType::I32, 0), numbers, {})), numbers);
    return give(put(g, b.fillLike(updates, 0), {}),
                b.select(withTrailingAxes(b, isLast, rankOf(updates)), taken(g), 0.0));
  }
  switch (*op.getCombine()) {
  case Binary::Add:
    return give(g, taken(g));
  case Binary::Sub:
    return give(g, -taken(g));
  case Binary::Div:
    return give(put(g, updates, Binary::Div), -(taken(g * s.y()) / updates));
  case Binary::Mul: {
    const Expr zeros = put(isZero(x), isZero(updates), Binary::Add);
    const Expr product = g * put(withoutZeros(x), withoutZeros(updates), Binary::Mul);
    return give(productOfOthers(x, zeros, product),
                productOfOthers(updates, taken(zeros), taken(product)));
  }
  case Binary::Max:
  case Binary::Min: {
    const Expr inputWins = equal(x, s.y()).as(dtypeOf(x.value));
    const Expr updateWins = equal(updates, taken(s.y())).as(dtypeOf(x.value));
    const Expr share = g / put(inputWins, updateWins, Binary::Add);
    return give(share * inputWins, taken(share) * updateWins);
  }
  default:
    fail("combining by ", kindName(*op.getCombine()), " has no gradient");
  }
}

void scatterRule(RuleContext &s, ScatterNdOp op) {
  s.holomorphic([&] { scatterGradients(s, op); });
}

void cumulativeSumRule(RuleContext &s, CumulativeSumOp op) {
  s.give(0, s.b.make<CumulativeSumOp>(s.g().value, op.getAxis(), op.getExclusive(),
                                      !op.getBackward()));
}

void softmaxRule(RuleContext &s, SoftmaxOp op) {
  const Expr g = s.g();
  const Expr y = s.y();
  s.give(0, op.getLog() ? g - exp(y) * g.sum(-1, true) : y * (g - (g * y).sum(-1, true)));
}

void standardizeRule(RuleContext &s, NormalizeOp op) {
  auto mean = [&](Expr x) {
    return x.with(s.b.make<ReduceOp>(x.value, op.getAxes(), Reduction::Mean, true));
  };
  const Expr variance = mean((s.x() - mean(s.x())).apply(Unary::Square));
  s.give(0, (s.g() - mean(s.g()) - s.y() * mean(s.g() * s.y())) *
                (variance + op.getEpsilon()).apply(Unary::Rsqrt));
}

} // namespace

void addReductionRules(Rules &rules) {
  rules.add(reduceRule);
  rules.add(segmentRule);
  rules.add(scatterRule);
  rules.add(cumulativeSumRule);
  rules.add(softmaxRule);
  rules.add(standardizeRule);
}

} // namespace lathe::autodiff
