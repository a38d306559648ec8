// Ops that find, rank and count elements.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/Layers/Axes.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

template <Binary Before>
Values lowerBound(Builder &b, Node &n) {
  return b.cast(countBefore(b, n[0], n[1], Before), n.dtype("out_type", DType::I32));
}

Values lowerBucketize(Builder &b, Node &n) {
  std::vector<double> bounds;
  for (const Attribute bound : n.attribute<mlir::ArrayAttr>("boundaries")) {
    LATHE_REQUIRE(isa<mlir::FloatAttr>(bound), "its boundaries are not floats");
    bounds.push_back(cast<mlir::FloatAttr>(bound).getValueAsDouble());
  }
  const DType dtype = dtypeOf(n[0]) == DType::F64 ? DType::F64 : DType::F32;
  return countBefore(
      b, b.constant(Tensor::ofDoubles(dtype, static_cast<int64_t>(bounds.size()), bounds)),
      b.cast(n[0], dtype), Binary::LessEqual);
}

/// (x) or (x, axes), with no axis or one. Gives the values, their positions and their counts.
Values lowerUnique(Builder &b, Node &n) {
  const Shape axes = n.optional(1) ? n.constantInts(1, "the axis") : Shape();
  const Distinct found = distinctAlong(b, n[0], axes.empty() ? 0 : axes[0], false);
  const DType dtype = n.dtype("out_idx", DType::I32);
  return {found.values, b.cast(found.places, dtype), b.cast(found.counts, dtype)};
}

Values lowerListDiff(Builder &b, Node &n) {
  const Value isNew =
      b.reduce(Reduction::All, b.binary(Binary::NotEqual, b.expandDims(n[0], 1), n[1]), 1);
  const Value positions = flatten(b, b.make<NonzeroOp>(isNew));
  return {b.gather(n[0], positions), b.cast(positions, n.dtype("out_idx", DType::I32))};
}

Values lowerNthElement(Builder &b, Node &n) {
  const Value rank = n.flag("reverse") ? n[1] : b.sub(b.sub(b.dim(n[0], -1), 1), n[1]);
  return b.gather(b.makeSeveral<TopKOp>(2, n[0], b.add(rank, 1))[0], rank, -1);
}

/// (predictions, targets) or (predictions, targets, k)
Values lowerInTopK(Builder &b, Node &n) {
  const Value k = n.optional(2) ? b.asInts(n[2]) : b.index(n.integer("k"));
  const Value targets = b.make<GatherOp>(n[0], n[1], 1, 1, OutOfRange::Clamp);
  const Value better =
      b.reduce(Reduction::Sum, b.cast(b.less(b.expandDims(targets, 1), n[0]), DType::I32), 1);
  const Value canTell =
      both(b, isWithin(b, n[1], b.dim(n[0], 1)), b.reduce(Reduction::All, isFinite(b, n[0]), 1));
  return both(b, canTell, b.less(better, k));
}

/// Counts `values` below `size`, in one histogram or in one for each of `rowCount` rows.
Value histogram(Builder &b, const Node &n, Value values, Value size, Value weights, Value rows = {},
                Value rowCount = {}) {
  const bool isBinary = n.flag("binary_output");
  const DType dtype = dtypeOf(weights);
  const Value bins = b.reshape(b.asInts(size), Dims());
  const Value shape = rows ? sizes(b, {rowCount, bins}) : sizes(b, {bins});
  const Value bin = rows ? b.add(b.mul(b.asInts(rows), bins), b.asInts(values)) : b.asInts(values);
  const Value ids = b.select(b.less(values, b.cast(bins, dtypeOf(values))), bin, -1);
  const Value count = b.reduce(Reduction::Prod, shape, 0);
  if (!isBinary && !llvm::is_contained(shapeOf(weights), 0))
    return b.reshape(reduceSegments(b, Reduction::Sum, flatten(b, weights), flatten(b, ids), count),
                     shape);
  const Value counts = segmentSizes(b, ids, count);
  return b.reshape(b.cast(isBinary ? b.min(counts, 1) : counts, dtype), shape);
}

Values lowerDenseBincount(Builder &b, Node &n) {
  if (rankOf(n[0]) < 2)
    return histogram(b, n, n[0], n[1], n[2]);
  return histogram(b, n, n[0], n[1], n[2], positionsAlong(b, n[0], 0), b.dim(n[0], 0));
}

/// (indices, values, shape, size, weights)
Values lowerSparseBincount(Builder &b, Node &n) {
  LATHE_REQUIRE(dimOf(n[2], 0) != kDynamic, "the rank of its sparse input must be known");
  if (dimOf(n[2], 0) == 1)
    return histogram(b, n, n[1], n[3], n[4]);
  return histogram(b, n, n[1], n[3], n[4], b.gather(n[0], b.index(0), 1), elementOf(b, n[2], 0));
}

/// (splits, values, size, weights)
Values lowerRaggedBincount(Builder &b, Node &n) {
  return histogram(b, n, n[1], n[2], n[3], rowIdsOf(b, n[0], b.dim(n[1], 0)),
                   b.sub(b.dim(n[0], 0), 1));
}

/// The least number of `dtype` in each bin but the first, for bins that are `step` wide.
Tensor edgesOf(DType dtype, double low, double step, int64_t count) {
  std::vector<double> edges;
  for (int64_t bin = 1; bin < count; ++bin) {
    const double near = low + static_cast<double>(bin) * step;
    const double edge = isInteger(dtype) ? std::round(near) : static_cast<float>(near);
    const double next =
        isInteger(dtype) ? edge + 1 : std::nextafter(static_cast<float>(near), INFINITY);
    edges.push_back((edge - low) / step >= static_cast<double>(bin) ? edge : next);
  }
  return Tensor::ofDoubles(dtype, count - 1, edges);
}

/// (values, [low, high], count). TensorFlow works in float64, which decides values on an edge.
Values lowerFixedHistogram(Builder &b, Node &n) {
  constexpr double kMostEdges = 1 << 20;
  const Value limits = b.cast(n[1], DType::F64);
  const Value low = elementOf(b, limits, 0);
  const Value bins = b.cast(n[2], DType::F64);
  const Value step = b.sub(b.div(elementOf(b, limits, 1), bins), b.div(low, bins));
  const double count = uniformValue(bins).value_or(0);
  const Value x = flatten(b, isNarrowFloat(dtypeOf(n[0])) ? b.cast(n[0], DType::F32) : n[0]);
  Value ids;
  if (uniformValue(step) > 0 && count > 1 && count <= kMostEdges && dtypeOf(x) != DType::F64) {
    const Tensor edges =
        edgesOf(dtypeOf(x), *uniformValue(low), *uniformValue(step), static_cast<int64_t>(count));
    ids = countBefore(b, b.constant(edges), x, Binary::LessEqual);
  } else {
    const Value above = b.sub(b.max(b.cast(x, DType::F64), low), low);
    ids = b.cast(b.min(b.div(above, step), b.sub(bins, 1)), DType::I32);
  }
  return b.cast(segmentSizes(b, ids, n[2]), n.dtype("dtype", DType::I32));
}

/// It is exact, as on TensorFlow's CPU.
Values lowerApproximateTopK(Builder &b, Node &n) {
  LATHE_REQUIRE(n.flag("aggregate_to_topk", true), "it needs aggregate_to_topk");
  const int64_t axis = n.integer("reduction_dimension", -1);
  auto oriented = [&](Value x) { return n.flag("is_max_k", true) ? x : negate(b, x); };
  const Values top =
      b.makeSeveral<TopKOp>(2, oriented(b.moveAxis(n[0], axis, -1)), b.index(n.integer("k")));
  return {b.moveAxis(oriented(top[0]), -1, axis), b.moveAxis(top[1], -1, axis)};
}

} // namespace

void addSearchOps(Operators &rows) {
  rows.add("Where", [](Builder &b, Node &n) -> Values { return b.make<NonzeroOp>(n[0]); });
  rows.add("Unique UniqueV2", lowerUnique, "y idx");
  rows.add("UniqueWithCounts UniqueWithCountsV2", lowerUnique, "y idx count");
  rows.add("ListDiff", lowerListDiff, "out idx");
  rows.add("LowerBound", lowerBound<Binary::Less>);
  rows.add("UpperBound", lowerBound<Binary::LessEqual>);
  rows.add("Bucketize", lowerBucketize);
  rows.add("NthElement", lowerNthElement);
  rows.add("InTopK InTopKV2", lowerInTopK);
  rows.add(
      "TopK",
      [](Builder &b, Node &n) { return b.makeSeveral<TopKOp>(2, n[0], b.index(n.integer("k"))); },
      "values indices");
  rows.add("ApproxTopK", lowerApproximateTopK, "values indices");
  rows.add("Bincount",
           [](Builder &b, Node &n) -> Values { return histogram(b, n, n[0], n[1], n[2]); });
  rows.add("DenseBincount", lowerDenseBincount);
  rows.add("SparseBincount", lowerSparseBincount);
  rows.add("RaggedBincount", lowerRaggedBincount);
  rows.add("HistogramFixedWidth", lowerFixedHistogram);
}

} // namespace lathe::tf
