#include "Import/TensorFlow/Lowering/Ctc.h"

#include "Dialect/NN/IR/SearchOps.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Ragged.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {

using namespace nn;

namespace {

/// Gives a sparse tensor of classes, and the paths' costs.
Values lowerGreedyDecoder(Builder &b, Node &n) {
  const Value logits = b.transpose(n[0], {1, 0, 2});
  const Expr best(b, b.make<ArgReduceOp>(logits, b.index(2), Reduction::Max, DType::I32));
  const Expr isLive(b, b.less(positionsAlong(b, best, 1), b.expandDims(n[1], 1)));
  const Value blank =
      b.binary(Binary::FloorMod, b.index(n.integer("blank_index", -1)), b.dim(logits, 2));
  Expr emits = isLive & best.apply(Binary::NotEqual, blank);
  if (n.flag("merge_repeated"))
    emits = emits & best.apply(Binary::NotEqual, shifted(best, 1, -1));
  Values results = emittedLabels(b, best, emits);
  results.push_back(-isLive.choose(b.reduce(Reduction::Max, logits, 2), 0.0).sum(1, true));
  return results;
}

} // namespace

Expr logProbabilities(Builder &b, Value logits) {
  const Expr x = max(Expr(b, logits), kLogZero);
  const Expr lowered = x - x.with(b.reduce(Reduction::Max, x, -1, true));
  return lowered - log(exp(lowered).sum(-1, true));
}

Expr logSum(Expr x, Expr y) { return max(max(x, y) + log(exp(-abs(x - y)) + 1), kLogZero); }

Expr shifted(Expr x, int64_t by, double filler) {
  Builder &b = *x.b;
  const int64_t before = std::max<int64_t>(by, 0);
  return x.with(sliceAlong(b, padAlong(b, x, -1, before, before - by, filler), -1, before - by,
                           b.dim(x, -1)));
}

Values emittedLabels(Builder &b, Value labels, Value emits) {
  const Value emitted = b.make<NonzeroOp>(emits);
  auto atEmitted = [&](Value x) {
    return b.cast(b.make<GatherNdOp>(x, emitted, OutOfRange::Error), DType::I64);
  };
  const Value counts = b.cast(emits, DType::I32);
  const Value places = b.make<CumulativeSumOp>(counts, b.index(1), true, false);
  const Value longest = longestOf(b, b.reduce(Reduction::Sum, counts, 1));
  return {b.stack({columnOf(b, emitted, 0), atEmitted(places)}, 1), atEmitted(labels),
          b.cast(sizes(b, {b.dim(labels, 0), longest}), DType::I64)};
}

void addCtcOps(Operators &rows) {
  rows.add("CTCGreedyDecoder", lowerGreedyDecoder,
           "decoded_indices decoded_values decoded_shape log_probability");
  rows.add("CTCBeamSearchDecoder", lowerBeamSearch,
           "decoded_indices*top_paths decoded_values*top_paths decoded_shape*top_paths "
           "log_probability");
  rows.add("CTCLoss CTCLossV2", lowerCtcLoss, "loss gradient");
}

} // namespace lathe::tf
