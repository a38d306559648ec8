// Scatters and segment reductions.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// A vector of indices beside a list of rows is a list of tuples of one.
Value scatter(Builder &b, const Node &n, Value x, Value tuples, Value updates,
              std::optional<Binary> combine) {
  if (rankOf(tuples) == 1 && rankOf(updates) == rankOf(x) && rankOf(x) > 0)
    tuples = b.expandDims(tuples, 1);
  return b.make<ScatterNdOp>(x, tuples, updates, indexPolicy(n),
                             combine ? b.ops.getStringAttr(kindName(*combine)) : nullptr);
}

template <Binary Combine>
Values lowerCombine(Builder &b, Node &n) {
  return scatter(b, n, n[0], n[1], n[2], Combine);
}

Values lowerReplace(Builder &b, Node &n) { return scatter(b, n, n[0], n[1], n[2], std::nullopt); }

/// (x, begin, end, strides, value)
Values lowerSliceUpdate(Builder &b, Node &n) {
  const Value x = n[0];
  n.operands[0] = b.reshape(countTo(b, countOf(b, x)), b.shape(x));
  const Value positions = lowerStridedSlice(b, n)[0];
  const Value updates = flatten(b, b.broadcastTo(n[4], b.shape(positions)));
  return b.reshape(scatter(b, n, flatten(b, x), flatten(b, positions), updates, std::nullopt),
                   b.shape(x));
}

Values lowerPartition(Builder &b, Node &n) {
  LATHE_REQUIRE(rankOf(n[1]) <= rankOf(n[0]), "the partitions do not suit ", specOf(n[0]));
  const Value rows =
      b.mergeAxes(n[0], concatDims({rankOf(n[1]), Shape(rankOf(n[0]) - rankOf(n[1]), 1)}));
  Values parts;
  for (int64_t i = 0; i < n.op->getNumResults(); ++i)
    parts.push_back(
        b.gather(rows, flatten(b, b.make<NonzeroOp>(b.equal(flatten(b, n[1]), b.index(i))))));
  return parts;
}

/// (indices..., data...)
Values lowerStitch(Builder &b, Node &n) {
  const size_t count = n.operands.size() / 2;
  Values indices = n.range(0, count);
  Values rows = n.range(count);
  for (auto [index, data] : llvm::zip(indices, rows)) {
    LATHE_REQUIRE(rankOf(index) <= rankOf(data), "the indices do not suit ", specOf(data));
    data = b.mergeAxes(data, concatDims({rankOf(index), Shape(rankOf(data) - rankOf(index), 1)}));
    index = flatten(b, index);
  }
  const Value ids = b.concat(indices, 0);
  const Value updates = b.concat(rows, 0);
  const Value zeros =
      b.fill(sizes(b, {segmentCount(b, ids), sizesOf(b, updates, 1)}), dtypeOf(updates), 0);
  return scatter(b, n, zeros, ids, updates, std::nullopt);
}

/// The operand at `place`, or else as many segments as the ids name.
Value countOrEnough(Builder &b, const Node &n, size_t place, Value ids) {
  return n.optional(place) ? n[place] : segmentCount(b, ids);
}

/// The segments' sizes, at least 1, shaped and typed to divide `sums`.
Value divisors(Builder &b, Value sums, Value ids, Value count) {
  return withTrailingAxes(b, b.cast(b.max(segmentSizes(b, ids, count), 1), dtypeOf(sums)),
                          rankOf(sums));
}

/// (x, ids) or (x, ids, count)
template <Reduction Kind>
Values lowerSegments(Builder &b, Node &n) {
  const Value count = countOrEnough(b, n, 2, n[1]);
  if (Kind == Reduction::Mean) {
    const Value sums = reduceSegments(b, Reduction::Sum, n[0], n[1], count);
    return b.div(sums, divisors(b, sums, n[1], count));
  }
  const Value result = reduceSegments(b, Kind, n[0], n[1], count);
  if (n.optional(2) || Kind == Reduction::Sum || Kind == Reduction::Prod)
    return result;
  // The forms without a count give 0 for an empty segment.
  const Value isEmpty = b.equal(segmentSizes(b, n[1], count), 0.0);
  return b.select(withTrailingAxes(b, isEmpty, rankOf(result)), 0.0, result);
}

enum class Scaling : uint8_t { None, Mean, Root };

/// (x, rows, ids) or (x, rows, ids, count)
template <Scaling By>
Values lowerSparseSegments(Builder &b, Node &n) {
  const Value count = countOrEnough(b, n, 3, n[2]);
  const Value sums = reduceSegments(b, Reduction::Sum, b.gather(n[0], n[1]), n[2], count);
  if (By == Scaling::None)
    return sums;
  const Value divisor = divisors(b, sums, n[2], count);
  return b.div(sums, By == Scaling::Mean ? divisor : b.unary(Unary::Sqrt, divisor));
}

} // namespace

void addScatterOps(Operators &rows) {
  rows.add("ScatterNd", [](Builder &b, Node &n) -> Values {
    return scatter(b, n, b.fill(n[2], dtypeOf(n[1]), 0), n[0], n[1], Binary::Add);
  });
  rows.add("TensorScatterUpdate InplaceUpdate", lowerReplace);
  rows.add("TensorScatterAdd ScatterNdNonAliasingAdd InplaceAdd", lowerCombine<Binary::Add>);
  rows.add("TensorScatterSub InplaceSub", lowerCombine<Binary::Sub>);
  rows.add("TensorScatterMax", lowerCombine<Binary::Max>);
  rows.add("TensorScatterMin", lowerCombine<Binary::Min>);
  rows.add("TensorStridedSliceUpdate", lowerSliceUpdate);
  rows.add("DynamicPartition", lowerPartition, "outputs*num_partitions");
  rows.add("DynamicStitch ParallelDynamicStitch", lowerStitch);

  rows.add("SegmentSum SegmentSumV2 UnsortedSegmentSum", lowerSegments<Reduction::Sum>);
  rows.add("SegmentProd SegmentProdV2 UnsortedSegmentProd", lowerSegments<Reduction::Prod>);
  rows.add("SegmentMax SegmentMaxV2 UnsortedSegmentMax", lowerSegments<Reduction::Max>);
  rows.add("SegmentMin SegmentMinV2 UnsortedSegmentMin", lowerSegments<Reduction::Min>);
  rows.add("SegmentMean", lowerSegments<Reduction::Mean>);
  rows.add("SparseSegmentSum SparseSegmentSumWithNumSegments", lowerSparseSegments<Scaling::None>);
  rows.add("SparseSegmentMean SparseSegmentMeanWithNumSegments",
           lowerSparseSegments<Scaling::Mean>);
  rows.add("SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments",
           lowerSparseSegments<Scaling::Root>);
}

} // namespace lathe::tf
