// Sets of integers, each along the last axis of a dense or a sparse tensor.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/Layers/Axes.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Ragged.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {
namespace {

using namespace nn;

struct Sets {
  /// The int32 sizes of the axes before the last.
  Value shape;
  /// For each element, the row-major number of its set.
  Value owners;
  Value elements;
};

Sets denseSets(Builder &b, Value x) {
  LATHE_REQUIRE(rankOf(x) >= 2, "its sets need two axes or more");
  const Value rows = b.mergeAxes(x, {rankOf(x) - 1, 1});
  return {sizesOf(b, x, 0, rankOf(x) - 1),
          flatten(b, b.broadcastTo(positionsAlong(b, rows, 0), b.shape(rows))), flatten(b, x)};
}

/// From the operands (indices, values, shape) that start at `first`.
Sets sparseSets(Builder &b, const Node &n, size_t first) {
  const int64_t rank = sparseRank(n[first + 2]);
  LATHE_REQUIRE(rank >= 2, "its sets need two axes or more");
  const Value shape = b.slice(n[first + 2], 0, 0, rank - 1);
  return {b.asInts(shape), b.asInts(widePositions(b, n[first], shape)), n[first + 1]};
}

/// The elements of two tensors of sets, in order of set and value.
struct Merged {
  Merged(Builder &b, const Sets &first, const Sets &second)
      : count(b.reduce(Reduction::Prod, first.shape, 0)) {
    const DType dtype = dtypeOf(first.elements);
    LATHE_REQUIRE(isInteger(dtype), "sets of ", dtype, " are not supported");
    // One more element, in a set after the last, keeps each tensor from being empty.
    owners = b.concat({first.owners, second.owners, sizes(b, {count})}, 0);
    elements = b.pad(b.concat({first.elements, second.elements}, 0), {0, 1});
    const Value byValue = sortAlong(b, b.cast(elements, DType::I64), 0, false)[1];
    const Value order = b.gather(byValue, sortingOrder(b, b.gather(owners, byValue)));
    owners = b.gather(owners, order);
    elements = b.gather(elements, order);

    const Expr places = upTo(b, b.dim(order, 0));
    auto changes = [&](Value x) {
      return Expr(b, x).apply(Binary::NotEqual, b.gather(x, max(places - 1, 0.0)));
    };
    const Expr starts = equal(places, 0.0) | changes(owners) | changes(elements);
    isDistinct = starts & (Expr(b, owners) < Expr(b, count));
    // Equal elements keep their order, so a run starts with those of the first tensor.
    const Expr fromFirst = Expr(b, order) < Expr(b, b.dim(first.owners, 0));
    const Value runs =
        b.sub(b.make<CumulativeSumOp>(starts.as(DType::I32).value, b.index(0), false, false), 1);
    const Value seconds =
        reduceSegments(b, Reduction::Sum, 1 - fromFirst.as(DType::I32), runs, b.dim(order, 0));
    inFirst = fromFirst;
    inSecond = b.less(0.0, b.gather(seconds, runs));
  }

  /// How many of each set's elements `mask` picks.
  [[nodiscard]] Value sizesWhere(Builder &b, Value mask) const {
    return reduceSegments(b, Reduction::Sum, b.cast(mask, DType::I32), b.select(mask, owners, -1),
                          count);
  }

  Value count, owners, elements;
  /// Marks the first of equal elements, for which the other two hold.
  Value isDistinct, inFirst, inSecond;
};

Values combine(Builder &b, const Node &n, const Sets &first, const Sets &second) {
  const Merged all(b, first, second);
  const std::string operation = n.text("set_operation").lower();
  Value mask = all.isDistinct;
  if (operation == "intersection")
    mask = both(b, mask, both(b, all.inFirst, all.inSecond));
  else if (operation == "a-b" || operation == "b-a")
    mask = both(b, mask, logicalNot(b, operation == "a-b" ? all.inSecond : all.inFirst));
  else
    LATHE_REQUIRE(operation == "union", "the set operation ", quote(operation), " is not known");
  const Value lengths = all.sizesWhere(b, mask);
  const Value places =
      b.sub(b.make<CumulativeSumOp>(b.cast(mask, DType::I32), b.index(0), true, false),
            b.gather(splitsOf(b, lengths), all.owners));
  const Value indices =
      b.concat({coordinatesOf(b, all.owners, first.shape), b.expandDims(places, 1)}, 1);
  const Value kept = placesOf(b, mask);
  return {b.gather(b.cast(indices, DType::I64), kept), b.gather(all.elements, kept),
          b.cast(sizes(b, {first.shape, longestOf(b, lengths)}), DType::I64)};
}

Values lowerSetSize(Builder &b, Node &n) {
  const Sets sets = sparseSets(b, n, 0);
  const Merged all(b, sets, sets);
  return b.reshape(all.sizesWhere(b, all.isDistinct), sets.shape);
}

} // namespace

void addSetOps(Operators &rows) {
  constexpr const char *kResult = "result_indices result_values result_shape";
  rows.addPartial(
      "DenseToDenseSetOperation",
      [](Builder &b, Node &n) { return combine(b, n, denseSets(b, n[0]), denseSets(b, n[1])); },
      kResult);
  rows.addPartial(
      "DenseToSparseSetOperation",
      [](Builder &b, Node &n) { return combine(b, n, denseSets(b, n[0]), sparseSets(b, n, 1)); },
      kResult);
  rows.addPartial(
      "SparseToSparseSetOperation",
      [](Builder &b, Node &n) { return combine(b, n, sparseSets(b, n, 0), sparseSets(b, n, 3)); },
      kResult);
  rows.addPartial("SetSize", lowerSetSize);
}

} // namespace lathe::tf
