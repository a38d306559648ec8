// Ops on sparse tensors, each of which is three operands: indices, values and a shape.
#include "Import/TensorFlow/Lowering/Sparse.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/SearchOps.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {

using namespace nn;

Value columnOf(Builder &b, Value indices, int64_t column) {
  return b.gather(indices, b.index(column), 1);
}

Value placesOf(Builder &b, Value mask) { return b.squeeze(b.make<NonzeroOp>(mask), 1); }

int64_t sparseRank(Value shape) {
  LATHE_REQUIRE(dimOf(shape, 0) != kDynamic, "the rank of a sparse tensor must be known");
  return dimOf(shape, 0);
}

Value sortingOrder(Builder &b, Value keys) {
  return b.makeSeveral<TopKOp>(2, negate(b, keys), b.dim(keys, 0))[1];
}

Value widePositions(Builder &b, Value indices, Value shape) {
  Value position = columnOf(b, indices, 0);
  for (int64_t axis = 1; axis < sparseRank(shape); ++axis)
    position = b.add(b.mul(position, elementOf(b, shape, axis)), columnOf(b, indices, axis));
  return position;
}

namespace {

Values reorder(Builder &b, Value indices, Value values, Value shape) {
  const Value order = sortingOrder(b, widePositions(b, indices, shape));
  return {b.gather(indices, order), b.gather(values, order), shape};
}

/// (indices, shape, values, default), where the indices may be a scalar or a vector.
Values lowerToDense(Builder &b, Node &n) {
  const Value tuples = withTrailingAxes(b, n[0], 2);
  const Value values = b.broadcastTo(n[2], b.dims(tuples, 0));
  return b.make<ScatterNdOp>(b.broadcastTo(n[3], n[1]),
                             b.reshape(tuples, sizes(b, {b.dims(tuples, 0), b.dims(n[1], 0)})),
                             values, OutOfRange::Error, mlir::StringAttr());
}

Values lowerDenseMatmul(Builder &b, Node &n) {
  const int64_t rowAxis = n.flag("adjoint_a") ? 1 : 0;
  const Value dense = n.flag("adjoint_b") ? b.transpose(conjugate(b, n[3]), {1, 0}) : n[3];
  const Value values = rowAxis == 1 ? conjugate(b, n[1]) : n[1];
  const Value terms =
      b.mul(b.gather(dense, columnOf(b, n[0], 1 - rowAxis)), b.expandDims(values, 1));
  return reduceSegments(b, Reduction::Sum, terms, columnOf(b, n[0], rowAxis),
                        elementOf(b, n[2], rowAxis));
}

template <Binary Kind>
Values lowerWithDense(Builder &b, Node &n) {
  const Value dense = withRank(b, n[3], sparseRank(n[2]));
  // Clamping to an axis of size 1 is broadcasting along it.
  return b.binary(Kind, n[1], b.make<GatherNdOp>(dense, n[0], OutOfRange::Clamp));
}

/// (indices, shape, new shape), where one new size may be -1.
Values lowerReshape(Builder &b, Node &n) {
  sparseRank(n[2]);
  const Value others = b.unary(Unary::Abs, b.reduce(Reduction::Prod, n[2], 0));
  const Value open =
      b.binary(Binary::FloorDiv, b.reduce(Reduction::Prod, n[1], 0), b.max(others, 1));
  const Value shape = uniformValue(b.reduce(Reduction::Any, b.less(n[2], 0.0), 0)) == 0
                          ? n[2]
                          : b.select(b.less(n[2], 0.0), open, n[2]);
  return {coordinatesOf(b, widePositions(b, n[0], n[1]), shape), shape};
}

/// (indices, values, shape, default)
Values lowerFillEmptyRows(Builder &b, Node &n) {
  const Value isEmpty = b.equal(segmentSizes(b, columnOf(b, n[0], 0), elementOf(b, n[2], 0)), 0.0);
  const Value added = b.pad(b.make<NonzeroOp>(isEmpty), {0, 0, 0, sparseRank(n[2]) - 1});
  const Value indices = b.concat({n[0], added}, 0);
  const Value values = b.concat({n[1], b.broadcastTo(n[3], b.dims(added, 0))}, 0);
  const Value order = sortingOrder(b, columnOf(b, indices, 0));
  const Value places = sliceAlong(b, invertPermutation(b, order), 0, int64_t{0}, b.dim(n[1], 0));
  return {b.gather(indices, order), b.gather(values, order), isEmpty, b.cast(places, DType::I64)};
}

/// (indices, values, shape, axes) to a dense tensor.
template <Reduction Kind>
Values lowerReduce(Builder &b, Node &n) {
  const int64_t rank = sparseRank(n[2]);
  const Shape axes = resolveAxes(n.constantInts(3, "the axes"), rank);
  Shape isKept(rank, 1);
  for (const int64_t axis : axes)
    isKept[axis] = 0;
  const Value keeps = b.constant(Tensor::ofInts(DType::Bool, rank, isKept));
  const Value shape = b.select(keeps, n[2], 1);
  const Value ids = flatPositions(b, b.select(keeps, n[0], 0.0), shape);
  const Value count = b.reduce(Reduction::Prod, shape, 0);
  Value result = reduceSegments(b, Kind, n[1], ids, count);
  if (Kind == Reduction::Max)
    result = b.select(b.equal(segmentSizes(b, ids, count), 0.0), 0.0, result);
  return b.squeeze(b.reshape(result, shape), n.flag("keep_dims") ? Dims() : Dims(axes));
}

/// (indices..., values..., shapes...)
Values lowerConcat(Builder &b, Node &n) {
  const size_t count = n.operands.size() / 3;
  Value shape = n[2 * count];
  const int64_t rank = sparseRank(shape);
  const Value isAxis =
      b.equal(countTo(b, b.index(rank)), b.index(resolveAxis(n.integer("concat_dim"), rank)));
  Values indices = n.range(0, count);
  for (size_t i = 1; i < count; ++i) {
    indices[i] = b.add(indices[i], b.select(isAxis, shape, 0.0));
    shape = b.select(isAxis, b.add(shape, n[2 * count + i]), shape);
  }
  return reorder(b, b.concat(indices, 0), b.concat(n.range(count, count), 0), shape);
}

/// The first three of `sparse` are its indices, values and shape.
Values sliceOf(Builder &b, const Values &sparse, Value start, Value size) {
  const Value moved = b.sub(sparse[0], start);
  const Value kept = placesOf(b, b.reduce(Reduction::All, isWithin(b, moved, size), 1));
  return {b.gather(moved, kept), b.gather(sparse[1], kept),
          clamp(b, b.sub(sparse[2], start), 0.0, size)};
}

/// (axis, indices, values, shape). The first parts are one longer, if the axis does not divide.
Values lowerSparseSplit(Builder &b, Node &n) {
  const auto count = static_cast<int64_t>(n.op->getNumResults() / 3);
  LATHE_REQUIRE(count > 0, "it has no parts");
  const int64_t rank = sparseRank(n[3]);
  const int64_t axis = resolveAxis(n.constantInt(0, "the axis"), rank);
  const Value isAxis = b.equal(countTo(b, b.index(rank)), b.index(axis));
  auto startOf = [&](int64_t part) {
    const auto parts = static_cast<double>(count);
    return b.add(b.mul(b.binary(Binary::FloorDiv, n[3], parts), static_cast<double>(part)),
                 b.min(b.binary(Binary::FloorMod, n[3], parts), static_cast<double>(part)));
  };
  Values results(3 * count, Value());
  for (int64_t i = 0; i < count; ++i) {
    const Values part = sliceOf(b, n.range(1, 3), b.select(isAxis, startOf(i), 0.0),
                                b.select(isAxis, b.sub(startOf(i + 1), startOf(i)), n[3]));
    for (auto [kind, value] : llvm::enumerate(part))
      results[kind * count + i] = value;
  }
  return results;
}

Values lowerSoftmax(Builder &b, Node &n) {
  const Values sorted = reorder(b, n[0], n[1], n[2]);
  const Value rows = widePositions(b, sorted[0], b.slice(n[2], 0, 0, sparseRank(n[2]) - 1));
  const Values groups = b.makeSeveral<UniqueOp>(2, rows);
  auto overRow = [&](Reduction kind, Value x) {
    return b.gather(reduceSegments(b, kind, x, groups[1], b.dim(groups[0], 0)), groups[1]);
  };
  const Value weights = b.unary(Unary::Exp, b.sub(sorted[1], overRow(Reduction::Max, sorted[1])));
  return b.div(weights, overRow(Reduction::Sum, weights));
}

} // namespace

void addSparseOps(Operators &rows) {
  constexpr const char *kSparse = "output_indices output_values output_shape";
  rows.add("SparseToDense", lowerToDense);
  rows.add("SparseTensorDenseMatMul", lowerDenseMatmul);
  rows.add("SparseTensorDenseAdd", [](Builder &b, Node &n) -> Values {
    return b.add(n[3], scatterIntoZeros(b, n[0], n[1], b.shape(n[3])));
  });
  rows.add("SparseDenseCwiseAdd", lowerWithDense<Binary::Add>);
  rows.add("SparseDenseCwiseMul", lowerWithDense<Binary::Mul>);
  rows.add("SparseDenseCwiseDiv", lowerWithDense<Binary::Div>);
  rows.add("SparseReshape", lowerReshape, "output_indices output_shape");
  rows.add(
      "SparseReorder", [](Builder &b, Node &n) { return reorder(b, n[0], n[1], n[2]); },
      "output_indices output_values");
  rows.add("SparseFillEmptyRows", lowerFillEmptyRows,
           "output_indices output_values empty_row_indicator reverse_index_map");
  rows.add("SparseReduceSum", lowerReduce<Reduction::Sum>);
  rows.add("SparseReduceMax", lowerReduce<Reduction::Max>);
  rows.add("SparseConcat", lowerConcat, kSparse);
  rows.add(
      "SparseSlice", [](Builder &b, Node &n) { return sliceOf(b, n.range(0, 3), n[3], n[4]); },
      kSparse);
  rows.add("SparseSplit", lowerSparseSplit,
           "output_indices*num_split output_values*num_split output_shape*num_split");
  rows.add("SparseSoftmax", lowerSoftmax);
}

} // namespace lathe::tf
