// Hashed feature crosses: for each row, every choice of one value from each feature.
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Hashes.h"
#include "Import/TensorFlow/Lowering/Ragged.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {
namespace {

using namespace nn;

struct Feature {
  /// The values of all rows, and the int32 number of them in each row.
  Value values, lengths;
};

/// An integer stands for itself, and a string for its fingerprint.
Value numbersOf(Builder &b, Value x) {
  return dtypeOf(x) == DType::String ? hashStrings(b, x, fingerprint) : b.cast(x, DType::I64);
}

Feature denseFeature(Builder &b, Value x) {
  x = numbersOf(b, x);
  return {flatten(b, x), b.broadcastTo(b.dim(x, 1), b.dims(x, 0))};
}

Feature sparseFeature(Builder &b, Value indices, Value values, Value shape) {
  return {values, segmentSizes(b, columnOf(b, indices, 0), elementOf(b, shape, 0))};
}

struct Crosses {
  Value lengths;
  RowLayout layout;
  Value buckets;
};

/// The last feature changes fastest.
Crosses cross(Builder &b, const Node &n, ArrayRef<Feature> features) {
  LATHE_REQUIRE(n.flag("hashed_output"), "only hashed crosses are supported");
  LATHE_REQUIRE(!features.empty(), "it has no feature");
  Value lengths = features[0].lengths;
  for (const Feature &feature : features.drop_front())
    lengths = b.mul(lengths, feature.lengths);
  const RowLayout layout(b, lengths);

  Values chosen;
  Expr rest(b, layout.places);
  for (const Feature &feature : llvm::reverse(features)) {
    const Value count = b.gather(feature.lengths, layout.rows);
    const Value start = b.gather(splitsOf(b, feature.lengths), layout.rows);
    const Value numbers = numbersOf(b, feature.values);
    chosen.push_back(b.gather(numbers, b.add(start, rest.apply(Binary::FloorMod, count))));
    rest = rest.apply(Binary::FloorDiv, count);
  }
  Expr hash = wordOf(b, n.integer("hash_key"));
  for (const Value numbers : llvm::reverse(chosen))
    hash = joinFingerprints(hash, {b, numbers});
  const int64_t buckets = n.integer("num_buckets");
  return {lengths, layout, unsignedRemainder(hash, wordOf(b, buckets > 0 ? buckets : INT64_MAX))};
}

/// (indices..., values..., shapes..., dense...)
Values lowerSparseCross(Builder &b, Node &n) {
  const size_t count = n.integer("N");
  SmallVector<Feature> features;
  for (size_t i = 0; i < count; ++i)
    features.push_back(sparseFeature(b, n[i], n[count + i], n[2 * count + i]));
  for (const Value dense : n.range(3 * count))
    features.push_back(denseFeature(b, dense));
  const auto [lengths, layout, buckets] = cross(b, n, features);
  return {b.cast(b.stack({layout.rows, layout.places}, 1), DType::I64), buckets,
          b.cast(sizes(b, {b.dim(lengths, 0), longestOf(b, lengths)}), DType::I64)};
}

/// (ragged values..., splits..., indices..., values..., shapes..., dense...)
Values lowerRaggedCross(Builder &b, Node &n) {
  const StringRef order = n.text("input_order");
  const size_t raggedCount = order.count('R');
  const size_t sparseCount = order.count('S');
  size_t ragged = 0;
  size_t sparse = 2 * raggedCount;
  size_t dense = sparse + 3 * sparseCount;
  SmallVector<Feature> features;
  for (const char kind : order) {
    if (kind == 'R') {
      features.push_back({n[ragged], lengthsOf(b, b.asInts(n[ragged + raggedCount]))});
      ++ragged;
    } else if (kind == 'S') {
      features.push_back(
          sparseFeature(b, n[sparse], n[sparse + sparseCount], n[sparse + 2 * sparseCount]));
      ++sparse;
    } else {
      features.push_back(denseFeature(b, n[dense++]));
    }
  }
  const Crosses found = cross(b, n, features);
  return {found.buckets, b.cast(found.layout.splits, n.dtype("out_row_splits_type"))};
}

} // namespace

void addCrossingOps(Operators &rows) {
  rows.addPartial("SparseCross", lowerSparseCross, "output_indices output_values output_shape");
  rows.addPartial("RaggedCross", lowerRaggedCross, "output_values output_row_splits");
}

} // namespace lathe::tf
