// The forward-backward algorithm. A path's state is a place among the labels with a blank before,
// between and after them.
#include "Import/TensorFlow/Lowering/Ctc.h"
#include "Import/TensorFlow/Lowering/Ragged.h"
#include "Import/TensorFlow/Lowering/Sparse.h"

namespace lathe::tf {

using namespace nn;

namespace {

struct States {
  /// The class of each state, [batch, states].
  Expr classes;
  /// The number of labels in each row, [batch, 1].
  Expr labelCount;
};

States statesOf(Builder &b, const Node &n, Expr blank) {
  // A first entry that is dropped keeps the vectors from being empty.
  const Expr rows(b, b.pad(b.asInts(columnOf(b, n[1], 0)), {1, 0}, -1));
  const Expr labels(b, b.pad(n[2], {1, 0}, -1));
  Expr isKept =
      (rows >= 0) & labels.apply(Binary::NotEqual, blank) & (labels < Expr(b, b.dim(n[0], 2)));
  if (n.flag("preprocess_collapse_repeated"))
    isKept = isKept & (labels.apply(Binary::NotEqual, shifted(labels, 1, -1)) |
                       rows.apply(Binary::NotEqual, shifted(rows, 1, -1)));
  const Expr counts(b, segmentSizes(b, isKept.choose(rows, -1), b.dim(n[0], 1)));
  const Value ranks = b.make<CumulativeSumOp>(isKept.as(DType::I32).value, b.index(0), true, false);
  const Value packed =
      reduceSegments(b, Reduction::Sum, labels, isKept.choose(ranks, -1), b.dim(labels, 0));

  const Expr state = upTo(b, Expr(b, longestOf(b, counts)) * 2 + 1);
  const Expr isLabel = equal(state.apply(Binary::FloorMod, 2), 1) & (state < counts.expand(1) * 2);
  const Expr starts(b, b.make<CumulativeSumOp>(counts.value, b.index(0), true, false));
  const Value found = b.gather(packed, isLabel.choose(starts.expand(1) + state / 2, 0.0));
  return {isLabel.choose(found, blank), counts.expand(1)};
}

} // namespace

/// (logits, the labels' indices, their values, frames). The blank is the last class; in V2 the
/// first.
Values lowerCtcLoss(Builder &b, Node &n) {
  const DType dtype = dtypeOf(n[0]);
  const Expr classCount(b, b.dim(n[0], 2));
  const Expr blank =
      n.op->getName().getStringRef().ends_with("V2") ? classCount.with(0.0) : classCount - 1;
  const auto [classes, labelCount] = statesOf(b, n, blank);
  const Expr frames = Expr(b, n[3]).expand(1);
  const Expr logs = logProbabilities(b, n[0]);
  const Expr state = upTo(b, b.dim(classes, 1));
  auto onlyWhere = [&](Expr condition, Term x) {
    return condition.choose(x, b.scalar(dtype, kLogZero));
  };
  const bool merges = n.flag("ctc_merge_repeated", true);
  const Expr isBlank = equal(classes, blank);

  // One frame forward or backward: a path stays, takes the next state, or skips a blank.
  auto advance = [&](Expr paths, int64_t direction) {
    Expr maySkip = isBlank.apply(Unary::Not);
    if (merges)
      maySkip = maySkip & classes.apply(Binary::NotEqual, shifted(classes, 2 * direction, -1));
    return logSum(
        logSum(merges ? paths : onlyWhere(isBlank, paths), shifted(paths, direction, kLogZero)),
        onlyWhere(maySkip, shifted(paths, 2 * direction, kLogZero)));
  };
  auto emissions = [&](Value t) { return Expr(b, b.gather(b.gather(logs, t), classes, 1, 1)); };
  auto record = [&](Value all, Value t, Expr row) {
    return b.make<UpdateSliceOp>(all, row.expand(0).value, b.mul(t, b.ints({1, 0, 0})));
  };
  const Expr time(b, b.dim(n[0], 0));

  // Before the first frame, every path is in the first blank.
  const Value start = b.broadcastTo(onlyWhere(equal(state, 0.0), 0.0), b.shape(classes));
  const Values forward = forEachIndex(
      b, time, {start, b.fill(sizes(b, {time.value, b.shape(classes)}), dtype, kLogZero)},
      [&](Value t, ValueRange v) -> Values {
        const Expr next = advance({b, v[0]}, 1) + emissions(t);
        return {(Expr(b, t) < frames).choose(next, v[0]), record(v[1], t, next)};
      });
  const Expr isFinal = (state <= labelCount * 2) & (state >= labelCount * 2 - 1);
  const Expr ends = onlyWhere(isFinal, forward[0]);
  const Expr peak(b, b.reduce(Reduction::Max, ends, 1, true));
  const Expr total = peak + log(exp(ends - peak).sum(1, true));
  const Expr isPossible = total > kLogZero / 2;

  const Expr isClass = equal(classes.expand(2), upTo(b, classCount)).as(dtype);
  const Value expected =
      forEachIndex(b, time, {start, b.fillLike(n[0], 0)}, [&](Value i, ValueRange v) -> Values {
        const Expr t = time - 1 - Expr(b, i);
        const Expr rest = (t >= frames - 1).choose(onlyWhere(isFinal, 0.0), advance({b, v[0]}, -1));
        const Expr shares = exp(min(Expr(b, b.gather(forward[1], t)) + rest - total, 0.0));
        return {rest + emissions(t), record(v[1], t, (shares.expand(2) * isClass).sum(1))};
      })[1];

  Expr counts = frames > 0;
  if (n.flag("ignore_longer_outputs_than_inputs"))
    counts = counts & (labelCount <= frames);
  const Expr isLive = counts & (Expr(b, positionsAlong(b, n[0], 0)) < frames);
  return {b.squeeze(counts.choose(isPossible.choose(-total, kInfinity), 0.0), 1),
          isLive.choose(exp(logs) - isPossible.choose(expected, 0.0), 0.0)};
}

} // namespace lathe::tf
