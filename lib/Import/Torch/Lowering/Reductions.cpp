// Reductions, running totals and differences.
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

/// Bools are ordered as integers.
Expr ordered(Expr x) { return dtypeOf(x.value) == DType::Bool ? x.as(DType::I32) : x; }

Expr reduced(Call &c, Reduction kind, Expr x) {
  return x.with(c.b.reduce(kind, ordered(x), c.axes(), c.flag("keepdim")));
}

Value positionOfExtreme(Call &c, Reduction kind) {
  const Expr x = ordered(c.has("dim") ? c.rows() : Expr(c.b, flatten(c.b, c.self())));
  const int64_t axis = c.axis("dim", 0);
  const Value found = c.b.make<ArgReduceOp>(x.value, c.b.index(axis), kind, DType::I64);
  return c.flag("keepdim") && c.has("dim") ? c.b.expandDims(found, axis) : found;
}

template <Reduction Kind>
Values lowerExtreme(Call &c) {
  if (c.has("other")) {
    const DType dtype = c.working() == DType::Bool ? DType::I32 : c.working();
    return c.operand("self", dtype)
        .apply(Kind == Reduction::Max ? Binary::Max : Binary::Min, c.operand("other", dtype));
  }
  return {reduced(c, Kind, c.self()), c.wants(1) ? positionOfExtreme(c, Kind) : Value()};
}

/// Here an empty list of axes means none.
template <Reduction Kind>
Values lowerLogical(Call &c) {
  const Shape axes = c.isList("dim") && c.ints("dim").empty() ? Shape() : c.axes();
  return c.b.reduce(Kind, c.self().as(DType::Bool), axes, c.flag("keepdim"));
}

Expr countAlong(Call &c, Dims axes) {
  return Expr(c.b, axes.empty() ? c.b.index(1)
                                : c.b.reduce(Reduction::Prod, c.b.dims(c.self(), axes), 0))
      .as(c.working());
}

template <bool TakesRoot>
Values lowerVariance(Call &c) {
  const Expr count = countAlong(c, c.axes());
  const Expr spare = max(count - c.number("correction", c.flag("unbiased", true) ? 1 : 0), 0.0);
  const Expr variance = varianceOf(c.x(), c.axes(), c.flag("keepdim")) * (count / spare);
  return {TakesRoot ? sqrt(variance) : variance, meanOf(c.x(), c.axes(), c.flag("keepdim"))};
}

Expr normed(Call &c, Expr x) { return isComplex(dtypeOf(x.value)) ? abs(x) : x.as(c.working()); }

Values lowerMatrixNorm(Call &c, Dims given) {
  Builder &b = c.b;
  LATHE_REQUIRE(given.size() == 2, "it needs two axes");
  const int64_t rank = rankOf(c.self());
  const Shape axes{resolveAxis(given[0], rank), resolveAxis(given[1], rank)};
  const bool isNamed = !c.has("ord") || c.node.op->hasAttrOfType<mlir::StringAttr>("ord");
  const bool isNuclear =
      c.node.op->getName().stripDialect() == "nuclear_norm" || (isNamed && c.text("ord") == "nuc");
  const double order = isNamed ? 0 : c.real("ord");
  const Reduction extreme = order > 0 ? Reduction::Max : Reduction::Min;
  Value norm;
  if (isNuclear || std::abs(order) == 2) {
    const Value last = b.moveAxis(b.moveAxis(c.x(), std::max(axes[0], axes[1]), -1),
                                  std::min(axes[0], axes[1]), -1);
    norm =
        b.reduce(isNuclear ? Reduction::Sum : extreme, applyFormula(b, c.node, "Svd", last)[0], -1);
    for (const int64_t axis : resolveAxes(axes, rank))
      norm = b.expandDims(norm, axis);
  } else if (isNamed) {
    norm = vectorNorm(normed(c, c.self()), 2, axes, true);
  } else {
    const size_t summed = std::isinf(order) ? 1 : 0;
    norm =
        b.reduce(extreme, abs(normed(c, c.self())).sum(axes[summed], true), axes[1 - summed], true);
  }
  return c.flag("keepdim") ? norm : b.squeeze(norm, resolveAxes(axes, rank));
}

Values lowerVectorNorm(Call &c) {
  return vectorNorm(normed(c, c.self()), c.real(c.has("p") ? "p" : "ord", 2), c.axes(),
                    c.flag("keepdim"));
}

Values lowerRenorm(Call &c) {
  const Shape others = llvm::filter_to_vector<6>(iota(0, rankOf(c.self())),
                                                 [&](int64_t axis) { return axis != c.axis(); });
  const Expr norms = vectorNorm(c.x(), c.real("p"), others, true);
  return c.x() * (norms > c["maxnorm"]).choose(c["maxnorm"] / (norms + 1e-7), 1);
}

Values lowerDistances(Call &c) {
  c.ignore({"compute_mode"});
  return vectorNorm(c["x1"].expand(-2) - c["x2"].expand(-3), c.real("p", 2), -1, false);
}

Values lowerCosineSimilarity(Call &c) {
  Builder &b = c.b;
  const Value shape = broadcastShapeOf(b, {c["x1"], c["x2"]});
  const int64_t axis = c.integer("dim", 1);
  auto unit = [&](StringRef name) {
    const Expr x(b, withRank(b, b.broadcastTo(c[name], shape), 1));
    return x / max(vectorNorm(x, 2, axis, true), c.real("eps", 1e-8));
  };
  return (unit("x1") * unit("x2")).sum(axis);
}

/// The position is that of the last element that equals the extreme so far.
template <Binary Kind>
Values lowerRunningExtreme(Call &c) {
  Builder &b = c.b;
  const Expr x = ordered(c.rows());
  const int64_t axis = c.axis();
  const Expr best =
      x.with(scan(b, x, {axis, Kind == Binary::Max ? -kInfinity : kInfinity},
                  [&](Value now, Value earlier) { return b.binary(Kind, now, earlier); }));
  const Value places = (equal(x, best) | isNan(x)).choose(positionsAlong(b, x, axis), 0.0);
  return {best, scan(b, places, {axis, 0},
                     [&](Value now, Value earlier) { return b.max(now, earlier); })};
}

/// Each element but the last along an axis, and each but the first.
std::pair<Expr, Expr> neighboursOf(Expr x, int64_t axis) {
  return {x.with(sliceRange(*x.b, x, axis, int64_t{0}, -1)),
          x.with(sliceRange(*x.b, x, axis, 1, INT32_MAX))};
}

Values lowerDiff(Call &c) {
  const int64_t axis = c.axis("dim", -1);
  Values parts{c.optionalOperand("prepend"), c.x(), c.optionalOperand("append")};
  llvm::erase(parts, nullptr);
  const int64_t times = c.integer("n", 1);
  LATHE_REQUIRE(times <= 1 << 10, "its order is too high");
  Expr x = times == 0 ? c.x() : Expr(c.b, c.b.concat(parts, axis));
  for (int64_t i = 0; i < times; ++i) {
    const auto [left, right] = neighboursOf(x, axis);
    x = right.apply(c.working() == DType::Bool ? Binary::NotEqual : Binary::Sub, left);
  }
  return x;
}

template <bool IsRunning>
Values lowerTrapezoid(Call &c) {
  Builder &b = c.b;
  const int64_t axis = c.axis("dim", -1);
  const auto [left, right] = neighboursOf(c["y"], axis);
  Expr widths = c.number("dx", 1);
  if (c.has("x")) {
    const int64_t rank = rankOf(left);
    const Value places = rankOf(c["x"]) == 1 ? alongAxis(b, c["x"], axis, rank) : c["x"].value;
    const auto [from, to] = neighboursOf({b, withRank(b, places, rank)}, axis);
    widths = to - from;
  }
  const Expr areas = (left + right) * widths / 2;
  return IsRunning ? b.make<CumulativeSumOp>(areas.value, b.index(axis), false, false)
                   : areas.sum(axis).value;
}

/// Central differences at even steps.
Values lowerGradient(Call &c) {
  Builder &b = c.b;
  const Shape axes = c.ints("dim", iota(0, rankOf(c.self())));
  const SmallVector<double> steps = c.isList("spacing") && c.tensors("spacing").front()
                                        ? SmallVector<double>()
                                        : c.reals("spacing");
  LATHE_REQUIRE(!c.has("spacing") || !steps.empty(),
                "coordinates as its spacing are not supported");
  Values slopes;
  for (auto [i, axis] : llvm::enumerate(axes)) {
    auto part = [&](int64_t start, int64_t stop) {
      return Expr(b, sliceRange(b, c.x(), axis, start, stop));
    };
    auto at = [&](int64_t place) { return part(place, place == -1 ? INT32_MAX : place + 1); };
    const bool isFirstOrder = c.integer("edge_order", 1) == 1;
    const Expr first = isFirstOrder ? at(1) - at(0) : at(1) * 2 - at(0) * 1.5 - at(2) / 2;
    const Expr last = isFirstOrder ? at(-1) - at(-2) : at(-1) * 1.5 - at(-2) * 2 + at(-3) / 2;
    const Value whole = b.concat({first, (part(2, INT32_MAX) - part(0, -2)) / 2, last},
                                 resolveAxis(axis, rankOf(first)));
    slopes.push_back(b.div(whole, steps.empty() ? 1 : steps[i % steps.size()]));
  }
  return slopes;
}

} // namespace

void addReductionOps(Operators &rows) {
  rows.add("sum", [](Call &c) -> Values { return reduced(c, Reduction::Sum, c.x()); });
  rows.add("mean", [](Call &c) -> Values { return reduced(c, Reduction::Mean, c.x()); });
  rows.add("prod", [](Call &c) -> Values { return reduced(c, Reduction::Prod, c.x()); });
  rows.add("max amax", lowerExtreme<Reduction::Max>);
  rows.add("min amin", lowerExtreme<Reduction::Min>);
  rows.add("aminmax", [](Call &c) -> Values {
    return {reduced(c, Reduction::Min, c.self()), reduced(c, Reduction::Max, c.self())};
  });
  for (const auto &[name, kind] : {std::pair("argmax", Reduction::Max), {"argmin", Reduction::Min}})
    rows.add(name, [kind](Call &c) -> Values { return positionOfExtreme(c, kind); });
  rows.add("any", lowerLogical<Reduction::Any>);
  rows.add("all", lowerLogical<Reduction::All>);
  rows.add("count_nonzero",
           [](Call &c) -> Values { return c.self().as(DType::Bool).as(DType::I32).sum(c.axes()); });
  rows.add("nansum", [](Call &c) -> Values {
    return reduced(c, Reduction::Sum, isNan(c.x()).choose(0.0, c.x()));
  });
  rows.add("nanmean", [](Call &c) -> Values {
    const Expr counts = equal(c.x(), c.x());
    return reduced(c, Reduction::Sum, counts.choose(c.x(), 0.0)) /
           reduced(c, Reduction::Sum, counts.as(c.working()));
  });
  rows.add("sum_to_size", [](Call &c) -> Values {
    const Shape shape = c.ints("size");
    const int64_t added = rankOf(c.self()) - std::ssize(shape);
    const auto axes = llvm::filter_to_vector<6>(iota(0, rankOf(c.self())), [&](int64_t axis) {
      return axis < added || shape[axis - added] == 1;
    });
    return c.b.reshape(ordered(c.x()).sum(axes), shape);
  });
  rows.add("trace", [](Call &c) -> Values {
    return c.b.reduce(Reduction::Sum, diagonalOf(c.b, c.x(), 0, 0, 1), 0);
  });
  rows.add("logsumexp special_logsumexp",
           [](Call &c) -> Values { return logSumExp(c.x(), c.axes(), c.flag("keepdim")); });
  rows.add("var var_mean", lowerVariance<false>);
  rows.add("std std_mean", lowerVariance<true>);
  rows.add("norm linalg_vector_norm frobenius_norm", lowerVectorNorm);
  rows.add("linalg_matrix_norm nuclear_norm",
           [](Call &c) { return lowerMatrixNorm(c, c.ints("dim", {-2, -1})); });
  rows.add("linalg_norm", [](Call &c) {
    return c.has("ord") && c.axes().size() == 2 ? lowerMatrixNorm(c, c.ints("dim", {0, 1}))
                                                : lowerVectorNorm(c);
  });
  rows.add("renorm", lowerRenorm);
  rows.add("dist", [](Call &c) -> Values {
    return vectorNorm({c.b, flatten(c.b, c.x() - c["other"])}, c.real("p", 2), 0, false);
  });
  rows.add("cdist _cdist_forward", lowerDistances);
  rows.add("pairwise_distance", [](Call &c) -> Values {
    return vectorNorm({c.b, withRank(c.b, c["x1"] - c["x2"] + c.real("eps", 1e-6), 1)},
                      c.real("p", 2), -1, c.flag("keepdim"));
  });
  rows.add("cosine_similarity", lowerCosineSimilarity);

  rows.add("cumsum", [](Call &c) -> Values {
    // Counts of bools need no 64 bits.
    const DType dtype =
        dtypeOf(c.self().value) == DType::Bool && isInteger(c.working()) ? DType::I32 : c.working();
    return c.b.make<CumulativeSumOp>(c.rows().as(dtype).value, c.b.index(c.axis()), false, false);
  });
  rows.add("cumprod", [](Call &c) -> Values {
    return scan(c.b, c.rows().as(c.working()), {c.axis(), 1},
                [&](Value x, Value y) { return c.b.mul(x, y); });
  });
  rows.add("logcumsumexp _logcumsumexp", [](Call &c) -> Values {
    return scan(c.b, c.rows().as(c.working()), {c.axis(), -kInfinity},
                [&](Value x, Value y) { return logAddExp({c.b, x}, {c.b, y}); });
  });
  rows.add("cummax", lowerRunningExtreme<Binary::Max>);
  rows.add("cummin", lowerRunningExtreme<Binary::Min>);
  rows.add("diff", lowerDiff);
  rows.add("trapezoid trapz", lowerTrapezoid<false>);
  rows.add("cumulative_trapezoid", lowerTrapezoid<true>);
  rows.add("gradient", lowerGradient);
}

} // namespace lathe::torch
