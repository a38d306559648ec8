// Arithmetic that gives a sparse tensor with other entries, and the gradients of sparse ops.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Import/Layers/Axes.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// The distinct ones among index tuples, in row-major order.
class Entries {
public:
  Entries(Builder &b, Value indices, Value shape)
      : b(b), distinct(distinctAlong(b, widePositions(b, indices, shape), 0, true)),
        tuples(b.gather(indices, distinct.firsts)) {}

  [[nodiscard]] Value indices() const { return tuples; }
  [[nodiscard]] Expr counts() const { return {b, distinct.counts}; }
  /// Combines the values of equal tuples.
  [[nodiscard]] Expr reduce(Reduction kind, Value values) const {
    return {b, reduceSegments(b, kind, values, distinct.places, b.dim(tuples, 0))};
  }

private:
  Builder &b;
  Distinct distinct;
  Value tuples;
};

/// The first six operands are two sparse tensors.
Entries unionOf(Builder &b, const Node &n) { return {b, b.concat({n[0], n[3]}, 0), n[2]}; }

/// Only where both have an entry is a sum below the threshold dropped.
Values lowerAdd(Builder &b, Node &n) {
  const Entries entries = unionOf(b, n);
  const Expr sums = entries.reduce(Reduction::Sum, b.concat({n[1], n[4]}, 0));
  if (uniformValue(n[6]) == 0)
    return {entries.indices(), sums, n[2]};
  const Value kept = placesOf(b, (entries.counts() < 2) | (abs(sums) >= Expr(b, n[6])));
  return {b.gather(entries.indices(), kept), b.gather(sums, kept), n[2]};
}

template <Reduction Kind, Binary WithZero>
Values lowerExtreme(Builder &b, Node &n) {
  const Entries entries = unionOf(b, n);
  const Expr found = entries.reduce(Kind, b.concat({n[1], n[4]}, 0));
  return {entries.indices(), (entries.counts() < 2).choose(found.apply(WithZero, 0.0), found)};
}

/// (indices, values, shape, axes)
template <Reduction Kind>
Values lowerReduce(Builder &b, Node &n) {
  const int64_t rank = sparseRank(n[2]);
  Shape isKept(rank, 1);
  for (const int64_t axis : resolveAxes(n.constantInts(3, "the axes"), rank))
    isKept[axis] = 0;
  const Value keeps = b.constant(Tensor::ofInts(DType::Bool, rank, isKept));
  const Value shape = b.select(keeps, n[2], 1);
  const Entries entries(b, b.select(keeps, n[0], 0.0), shape);
  const Value axes = b.ints(llvm::filter_to_vector(
      iota(0, rank), [&](int64_t axis) { return isKept[axis] || n.flag("keep_dims"); }));
  return {b.gather(entries.indices(), axes, 1), entries.reduce(Kind, n[1]), b.gather(shape, axes)};
}

/// For each tuple of `wanted`, the gradient of that entry among `given`, or 0.
Value gradientAt(Builder &b, Value wanted, Value given, Value gradients) {
  const Value both = b.pad(b.concat({wanted, given}, 0), {0, 1, 0, 0});
  const Value shape = b.add(b.reduce(Reduction::Max, both, 0), 1);
  return b.gather(b.pad(gradients, {0, 1}),
                  b.make<FindOp>(widePositions(b, given, shape), widePositions(b, wanted, shape)));
}

/// (where each entry went, gradients): those of the values, and that of the default.
Values lowerFillGradient(Builder &b, Node &n) {
  const Expr isFilled = equal(Expr(b, segmentSizes(b, n[0], b.dim(n[1], 0))), 0.0);
  return {b.gather(n[1], n[0]), isFilled.choose(n[1], 0.0).sum(0)};
}

/// (gradients, rows, segment ids, the number of rows). A segment's gradient is divided by its size
/// to the power of `Halves` / 2. The V2 ops give only the rows that were used, and their numbers.
template <int Halves>
Values lowerSegmentGradient(Builder &b, Node &n) {
  Expr terms(b, b.gather(n[0], n[2]));
  if (Halves > 0) {
    const Value counts = b.gather(segmentSizes(b, n[2], b.dim(n[0], 0)), n[2]);
    const Expr size = Expr(b, withTrailingAxes(b, counts, rankOf(n[0]))).as(dtypeOf(n[0]));
    terms = terms / (Halves == 1 ? sqrt(size) : size);
  }
  if (n.op->getNumResults() == 1)
    return reduceSegments(b, Reduction::Sum, terms, n[1], n[3]);
  const Distinct used = distinctAlong(b, n[1], 0, true);
  return {reduceSegments(b, Reduction::Sum, terms, used.places, b.dim(used.values, 0)),
          used.values};
}

template <int Halves>
void addSegmentGradient(Operators &rows, StringRef kind) {
  rows.add(cat("SparseSegment", kind, "Grad"), lowerSegmentGradient<Halves>);
  rows.add(cat("SparseSegment", kind, "GradV2"), lowerSegmentGradient<Halves>,
           "output sorted_unique_indices");
}

} // namespace

void addSparseArithmeticOps(Operators &rows) {
  constexpr const char *kEntries = "output_indices output_values";
  constexpr const char *kSparse = "output_indices output_values output_shape";
  rows.add("SparseAdd", lowerAdd, "sum_indices sum_values sum_shape");
  rows.add("SparseSparseMaximum", lowerExtreme<Reduction::Max, Binary::Max>, kEntries);
  rows.add("SparseSparseMinimum", lowerExtreme<Reduction::Min, Binary::Min>, kEntries);
  rows.add("SparseReduceSumSparse", lowerReduce<Reduction::Sum>, kSparse);
  rows.add("SparseReduceMaxSparse", lowerReduce<Reduction::Max>, kSparse);
  rows.add(
      "SparseAddGrad",
      [](Builder &b, Node &n) -> Values {
        return {gradientAt(b, n[1], n[3], n[0]), gradientAt(b, n[2], n[3], n[0])};
      },
      "a_val_grad b_val_grad");
  rows.add("SparseSliceGrad", [](Builder &b, Node &n) -> Values {
    return gradientAt(b, n[1], b.add(n[3], n[2]), n[0]);
  });
  rows.add("SparseFillEmptyRowsGrad", lowerFillGradient, "d_values d_default_value");
  addSegmentGradient<0>(rows, "Sum");
  addSegmentGradient<1>(rows, "SqrtN");
  addSegmentGradient<2>(rows, "Mean");
}

} // namespace lathe::tf
