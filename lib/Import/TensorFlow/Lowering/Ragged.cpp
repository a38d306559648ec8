// Ops on ragged tensors, which are values and, for each ragged axis, where its rows start.
#include "Import/TensorFlow/Lowering/Ragged.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {

using namespace nn;

Value rowCountOf(Builder &b, Value splits) { return b.sub(b.dim(splits, 0), 1); }

Value lengthsOf(Builder &b, Value splits) {
  return b.sub(b.slice(splits, 0, 1, -1),
               sliceAlong(b, splits, 0, int64_t{0}, rowCountOf(b, splits)));
}

Value splitsOf(Builder &b, Value lengths) {
  return b.make<CumulativeSumOp>(b.pad(lengths, {1, 0}), b.index(0), false, false);
}

Value longestOf(Builder &b, Value lengths) {
  return b.reduce(Reduction::Max, b.pad(lengths, {1, 0}), 0);
}

RowLayout::RowLayout(Builder &b, Value lengths) : splits(splitsOf(b, lengths)) {
  const Value total = b.reduce(Reduction::Sum, lengths, 0);
  rows = rowIdsOf(b, splits, total);
  places = b.sub(countTo(b, total), b.gather(splits, rows));
}

namespace {

/// (starts, limits, steps), each a scalar or a vector.
Values lowerRaggedRange(Builder &b, Node &n) {
  const Value span = b.sub(n[1], n[0]);
  const Value steps = isFloat(dtypeOf(span))
                          ? b.unary(Unary::Ceil, b.div(span, n[2]))
                          : negate(b, b.binary(Binary::FloorDiv, negate(b, span), n[2]));
  const RowLayout layout(b, flatten(b, b.max(b.cast(steps, DType::I32), 0.0)));
  auto perValue = [&](Value x) {
    return rankOf(x) == 0 ? x : b.make<GatherOp>(x, layout.rows, 0, 0, OutOfRange::Error);
  };
  return {b.cast(layout.splits, n.dtype("Tsplits", DType::I64)),
          b.add(perValue(n[0]), b.mul(b.cast(layout.places, dtypeOf(span)), perValue(n[2])))};
}

/// The int32 row splits of each ragged axis, from operands that the attribute describes.
Values partitionsOf(Builder &b, const Node &n, size_t first) {
  Values splits;
  Value rowCount;
  for (const Attribute type : n.attribute<mlir::ArrayAttr>("row_partition_types")) {
    const StringRef name =
        isa<mlir::StringAttr>(type) ? cast<mlir::StringAttr>(type).getValue() : "";
    const Value operand = b.asInts(n[first++]);
    if (name == "FIRST_DIM_SIZE") {
      rowCount = operand;
    } else if (name == "ROW_SPLITS") {
      splits.push_back(operand);
      rowCount = b.gather(operand, rowCountOf(b, operand));
    } else {
      LATHE_REQUIRE(name == "VALUE_ROWIDS" && rowCount, "the row partition ", quote(name),
                    " is not supported here");
      splits.push_back(splitsOf(b, segmentSizes(b, operand, rowCount)));
      rowCount = b.dim(operand, 0);
    }
  }
  LATHE_REQUIRE(!splits.empty(), "it has no ragged axis");
  return splits;
}

/// (shape, values, default, partitions...). A size of -1, or a scalar shape, asks for what fits.
Values lowerToTensor(Builder &b, Node &n) {
  auto sizeAt = [&](int64_t axis, Value fitting) {
    const Value asked = rankOf(n[0]) == 0 ? b.index(-1) : b.asInts(elementOf(b, n[0], axis));
    if (const std::optional<double> known = uniformValue(asked))
      return *known < 0 ? fitting : asked;
    return b.select(b.less(asked, 0.0), fitting, asked);
  };
  const Values partitions = partitionsOf(b, n, 3);
  // Each level has one more row at its end, an empty one, for the places that hold no value.
  const Value rowCount = rowCountOf(b, partitions[0]);
  Value sources = b.min(countTo(b, sizeAt(0, rowCount)), rowCount);
  for (auto [level, splits] : llvm::enumerate(partitions)) {
    const Value lengths = lengthsOf(b, splits);
    const Value places = countTo(b, sizeAt(rankOf(sources), longestOf(b, lengths)));
    const Value rows = b.expandDims(sources, -1);
    const Value missing =
        level + 1 < partitions.size() ? rowCountOf(b, partitions[level + 1]) : b.dim(n[1], 0);
    sources = b.select(b.less(places, b.gather(b.pad(lengths, {0, 1}), rows)),
                       b.add(b.gather(splits, rows), places), missing);
  }
  Value values = b.concat({n[1], b.broadcastTo(n[2], sizes(b, {1, sizesOf(b, n[1], 1)}))}, 0);
  for (int64_t axis = 1; axis < rankOf(values); ++axis) {
    const Value length = b.dim(values, axis);
    const Value size = sizeAt(rankOf(sources) + axis - 1, length);
    if (size == length || (isConstant(size) && uniformValue(size) == uniformValue(length)))
      continue;
    LATHE_REQUIRE(rankOf(n[2]) == 0, "only a scalar default can pad the values' own axes");
    values =
        sliceAlong(b, padAlong(b, values, axis, int64_t{0}, b.max(b.sub(size, length), 0.0), n[2]),
                   axis, int64_t{0}, size);
  }
  return b.gather(values, sources);
}

/// (splits..., values, indices)
Values lowerRaggedGather(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() >= 3, "it has too few inputs");
  const size_t depth = n.operands.size() - 2;
  const Value indices = b.asInts(n[depth + 1]);
  Values results;
  for (int64_t axis = 1; axis < rankOf(indices); ++axis) {
    const Value rowCount = b.reduce(Reduction::Prod, sizesOf(b, indices, 0, axis), 0);
    results.push_back(b.mul(countTo(b, b.add(rowCount, 1)), b.dim(indices, axis)));
  }
  Value rows = flatten(b, indices);
  for (const Value wide : n.range(0, depth)) {
    const Value splits = b.asInts(wide);
    const RowLayout layout(b, b.gather(lengthsOf(b, splits), rows));
    results.push_back(layout.splits);
    rows = b.add(b.gather(b.gather(splits, rows), layout.rows), layout.places);
  }
  for (Value &splits : results)
    splits = b.cast(splits, dtypeOf(n[0]));
  results.push_back(b.gather(n[depth], rows));
  return results;
}

/// (splits..., values)
Values lowerToSparse(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() >= 2, "it has too few inputs");
  const Value values = n[n.operands.size() - 1];
  Values lengths;
  for (const Value splits : n.range(0, n.operands.size() - 1))
    lengths.push_back(lengthsOf(b, b.asInts(splits)));
  SmallVector<Size> shape{b.dim(lengths[0], 0)};
  Value indices = b.expandDims(countTo(b, b.dim(lengths[0], 0)), 1);
  auto descend = [&](Value rowLengths, Value size) {
    const RowLayout layout(b, rowLengths);
    indices = b.concat({b.gather(indices, layout.rows), b.expandDims(layout.places, 1)}, 1);
    shape.push_back(size);
  };
  for (const Value rowLengths : lengths)
    descend(rowLengths, longestOf(b, rowLengths));
  for (int64_t axis = 1; axis < rankOf(values); ++axis)
    descend(b.broadcastTo(b.dim(values, axis), b.dims(indices, 0)), b.dim(values, axis));
  return {b.cast(indices, DType::I64), flatten(b, values), b.cast(sizes(b, shape), DType::I64)};
}

} // namespace

void addRaggedOps(Operators &rows) {
  rows.add("RaggedRange", lowerRaggedRange, "rt_nested_splits rt_dense_values");
  rows.add("RaggedTensorToTensor", lowerToTensor);
  rows.add("RaggedGather", lowerRaggedGather,
           "output_nested_splits*OUTPUT_RAGGED_RANK output_dense_values");
  rows.add("RaggedTensorToSparse", lowerToSparse,
           "sparse_indices sparse_values sparse_dense_shape");
}

} // namespace lathe::tf
