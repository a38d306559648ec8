// Ops that order, search and count values.
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values lowerSort(Call &c) {
  c.ignore({"stable"});
  return sortAlong(c.b, c.rows(), c.axis("dim", -1), c.flag("descending"));
}

/// The value at a rank, which broadcasts over the other axes, and its position.
Values atRank(Call &c, Value x, int64_t axis, Value rank) {
  Builder &b = c.b;
  const Value ranks =
      b.broadcastTo(rank, sizes(b, {sizesOf(b, x, 0, axis), 1, sizesOf(b, x, axis + 1)}));
  Values found = sortAlong(b, x, axis, false);
  for (Value &part : found) {
    part = takeAlong(b, part, ranks, axis);
    part = c.flag("keepdim") ? part : b.squeeze(part, axis);
  }
  return found;
}

/// The lower of the middle two. A NaN is the median unless it is skipped.
template <bool SkipsNan>
Values lowerMedian(Call &c) {
  Builder &b = c.b;
  const Expr x = c.has("dim") ? c.rows() : Expr(b, flatten(b, c.self()));
  const int64_t axis = c.axis("dim", 0);
  const Expr length(b, b.dim(x, axis));
  const Expr numbers = equal(x, x).as(DType::I32).sum(axis, true);
  const Expr middle = max(numbers - 1, 0.0) / 2;
  return atRank(c, x, axis, SkipsNan ? middle : (numbers < length).choose(numbers, middle));
}

/// Between the two nearest values.
Values lowerQuantile(Call &c) {
  Builder &b = c.b;
  const StringRef how = c.text("interpolation", "linear");
  const Expr x = c.has("dim") ? c.rows() : Expr(b, flatten(b, c.self()));
  const int64_t axis = c.axis("dim", 0);
  const Expr sorted(b, sortAlong(b, b.moveAxis(x, axis, -1), -1, false)[0]);
  const Expr last = Expr(b, b.dim(x, axis)).as(c.working()) - 1;
  const Expr ranks = c["q"] * last;
  auto at = [&](Expr rank) {
    return Expr(b, b.gather(sorted, rank.as(DType::I32), rankOf(x) - 1));
  };
  const Expr lower = at(how == "nearest" ? ranks.apply(Unary::Round) : floor(ranks));
  const Expr upper = at(ranks.apply(Unary::Ceil));
  Expr found = how == "higher" ? upper : lower;
  if (how == "linear" || how == "midpoint")
    found = lower + (upper - lower) * (how == "linear" ? ranks - floor(ranks) : ranks.with(0.5));
  const Expr largest = at(last + ranks * 0.0);
  found = isNan(largest).choose(largest, found);
  const Value result = rankOf(ranks) == 0 ? found.value : b.moveAxis(found, -1, 0);
  if (!c.flag("keepdim") || rankOf(c.self()) == 0)
    return result;
  return c.has("dim") ? b.expandDims(result, axis + rankOf(ranks))
                      : withTrailingAxes(b, result, c.declared().rank());
}

/// The smallest of the most frequent values, and its last position.
Values lowerMode(Call &c) {
  Builder &b = c.b;
  const int64_t axis = c.axis("dim", -1);
  const Expr sorted(b, sortAlong(b, c.rows(), axis, false)[0]);
  const Expr counts =
      equal(sorted.expand(axis + 1), sorted.expand(axis)).as(DType::I32).sum(axis + 1);
  const Expr first(b, b.make<ArgReduceOp>(counts.value, b.index(axis), Reduction::Max, DType::I32));
  return atRank(c, c.rows(), axis,
                first.expand(axis) + counts.with(b.reduce(Reduction::Max, counts, axis, true)) - 1);
}

Values search(Call &c, StringRef sortedName) {
  Builder &b = c.b;
  c.ignore({"out_int32"});
  const DType dtype = c.promoted(sortedName, "self");
  Value sorted = c.operand(sortedName, dtype);
  if (c.has("sorter"))
    sorted = takeAlong(b, sorted, c.tensor("sorter"), -1);
  const Expr values = c.operand("self", dtype);
  const bool isRight = c.text("side") == "right" || c.flag("right");
  c.ignore({"right"});
  auto rows = [&](Value x) { return rankOf(sorted) == 1 ? x : b.mergeAxes(x, {rankOf(x) - 1, 1}); };
  const Value counts =
      countBefore(b, rows(sorted), rows(values), isRight ? Binary::LessEqual : Binary::Less);
  return isNan(values).choose(b.dim(sorted, -1), b.reshape(counts, b.shape(values)));
}

Values lowerUnique(Call &c) {
  c.ignore({"sorted", "return_inverse", "return_counts"});
  const Value x = c.has("dim") ? c.self().value : flatten(c.b, c.self());
  const Distinct found = distinctAlong(c.b, x, c.axis("dim", 0), true);
  const Value none = c.b.ints({});
  const bool isAlong = c.has("dim");
  return {found.values,
          isAlong ? found.places
                  : (c.flag("return_inverse") || c.flag("return_counts")
                         ? c.b.reshape(found.places, c.b.shape(c.self()))
                         : none),
          isAlong || c.flag("return_counts") ? found.counts : none};
}

Values lowerHistogram(Call &c) {
  Builder &b = c.b;
  const Expr x(b, flatten(b, c.x()));
  Expr low = c.number("min", 0);
  Expr high = c.number("max", 0);
  if (c.real("min", 0) == c.real("max", 0)) {
    low = x.with(b.reduce(Reduction::Min, x, 0));
    high = x.with(b.reduce(Reduction::Max, x, 0));
    const Expr margin = equal(low, high).as(c.working());
    low = low - margin;
    high = high + margin;
  }
  const Expr bins = c.size("bins", 100);
  const Expr found =
      min(((x - low) * bins.as(c.working()) / (high - low)).as(DType::I32), bins - 1);
  return segmentSizes(b, ((x >= low) & (x <= high)).choose(found, -1.0), bins);
}

} // namespace

void addSortingOps(Operators &rows) {
  rows.add("sort", lowerSort);
  rows.add("argsort", [](Call &c) -> Values { return lowerSort(c)[1]; });
  rows.add("msort", [](Call &c) { return sortAlong(c.b, c.rows(), 0, false); });
  rows.add("topk", [](Call &c) {
    c.ignore({"sorted"});
    return sortAlong(c.b, c.rows(), c.axis("dim", -1), c.flag("largest", true), c.size("k"));
  });
  rows.add("kthvalue",
           [](Call &c) { return atRank(c, c.rows(), c.axis("dim", -1), c.size("k") - 1); });
  rows.add("mode", lowerMode);
  rows.add("median", lowerMedian<false>);
  rows.add("nanmedian", lowerMedian<true>);
  rows.add("quantile", lowerQuantile);
  rows.add("searchsorted", [](Call &c) { return search(c, "sorted_sequence"); });
  rows.add("bucketize", [](Call &c) { return search(c, "boundaries"); });
  rows.add("isin", [](Call &c) -> Values {
    c.ignore({"assume_unique"});
    const StringRef own = c.has("element") ? "element" : "elements";
    const StringRef others = c.has("test_element") ? "test_element" : "test_elements";
    const DType dtype = c.promoted(own, others);
    const Value isIn = c.b.reduce(
        Reduction::Any,
        equal(c.operand(own, dtype).expand(-1), flatten(c.b, c.operand(others, dtype))), -1);
    return c.flag("invert") ? logicalNot(c.b, isIn) : isIn;
  });
  rows.add("_unique _unique2 unique_dim", lowerUnique);
  rows.add("histc", lowerHistogram);
  rows.add("bincount", [](Call &c) -> Values {
    const Value count = c.b.max(segmentCount(c.b, c.self()), c.size("minlength", 0));
    return c.has("weights") ? reduceSegments(c.b, Reduction::Sum, c["weights"], c.self(), count)
                            : segmentSizes(c.b, c.self(), count);
  });
}

} // namespace lathe::torch
