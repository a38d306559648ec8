// Non-maximum suppression in all its forms.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Detection.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// Each is [..., limit], and 0 past the count.
struct Kept {
  Value positions, scores, count;
};

Expr asFloat(Builder &b, Value x) { return Expr(b, x).as(DType::F32); }

/// Of one box [batch, 1, 4] with each of [batch, count, 4].
Expr intersectionOverUnion(Expr one, Expr all) {
  Builder &b = *one.b;
  auto corners = [&](Expr box) {
    const Expr first = box.with(b.slice(box, -1, 0, 2));
    const Value second = b.slice(box, -1, 2, 2);
    return std::pair(min(first, second), max(first, second));
  };
  auto area = [&](Expr sides) { return sides.with(b.reduce(Reduction::Prod, sides, -1)); };
  const auto [low, high] = corners(one);
  const auto [lows, highs] = corners(all);
  const Expr shared = area(max(min(high, highs) - max(low, lows), 0.0));
  return (shared > 0).choose(shared / (area(high - low) + area(highs - lows) - shared), 0.0);
}

/// Any suppression of scores [batch, count], as a loop that keeps one box of each set per
/// iteration.
Kept suppressInLoop(Expr scores, Value limit, Expr overlap, Expr lowestScore, Expr sigma,
                    function_ref<Expr(Value best)> overlapsWith) {
  Builder &b = *scores.b;
  const Value shape = b.stack({b.dim(scores, 0), limit}, 0);
  const Expr places = upTo(b, b.dim(scores, 1));
  const Expr slots = upTo(b, limit);
  const Values initial{scores, b.fill(shape, DType::I32, 0), b.fill(shape, DType::F32, 0),
                       b.fill(b.stack({b.dim(scores, 0), b.index(1)}, 0), DType::I32, 0)};
  const Values state = repeat(b, limit, initial, [&](Expr iteration, ValueRange now) -> Values {
    const Expr left(b, now[0]);
    const Expr best =
        Expr(b, b.make<ArgReduceOp>(now[0], b.index(1), Reduction::Max, DType::I32)).expand(-1);
    const Expr score(b, b.gather(left, best, 1, 1));
    const Expr found = score > lowestScore;
    const Expr overlaps = overlapsWith(best);
    // Without XNNPACK, LiteRT's product would turn -inf into a finite score.
    const Expr dropped =
        equal(places, best) | ((overlaps > overlap) & (sigma <= 0)) | equal(left, -kInfinity);
    const Expr decay = exp((sigma > 0).choose(-0.5 / sigma, 0.0) * overlaps * overlaps);
    const Expr here = found & equal(slots, iteration);
    return {dropped.choose(-kInfinity, left * decay), here.choose(best, now[1]),
            here.choose(score, now[2]), found.as(DType::I32).apply(Binary::Add, now[3])};
  });
  return {state[1], state[2], b.squeeze(state[3], -1)};
}

Kept suppressBoxesInLoop(Expr boxes, Expr scores, Value limit, Expr overlap, Expr lowestScore,
                         Expr sigma) {
  return suppressInLoop(scores, limit, overlap, lowestScore, sigma, [&](Value best) {
    return intersectionOverUnion(boxes.with(boxes.b->gather(boxes, best, 1, 1)), boxes);
  });
}

Kept withoutBatch(Builder &b, const Kept &kept) {
  return {b.squeeze(kept.positions, 0), b.squeeze(kept.scores, 0), b.squeeze(kept.count, 0)};
}

/// Adds one box that is never kept, so that there always is one.
Kept suppressOneSet(const Node &n, Expr overlap, Expr lowestScore, Expr sigma) {
  Builder &b = *overlap.b;
  const Expr boxes = asFloat(b, b.pad(n[0], {0, 1, 0, 0})).expand(0);
  const Expr scores = asFloat(b, b.pad(n[1], {0, 1}, -kInfinity)).expand(0);
  return withoutBatch(b, suppressBoxesInLoop(boxes, scores, n[2], overlap, lowestScore, sigma));
}

Value trim(Builder &b, const Node &n, Value padded, Value count) {
  if (n.flag("pad_to_max_output_size"))
    return b.select(b.less(upTo(b, b.dim(padded, 0)), count), padded, 0.0);
  return b.make<SliceOp>(padded, b.ints(0), b.reshape(count, 1));
}

/// (boxes, scores, limit, overlap threshold, score threshold); early versions lack the last ones.
Values lowerHard(Builder &b, Node &n) {
  const Expr overlap =
      asFloat(b, n.optional(3) ? n[3] : b.scalar(DType::F32, n.real("iou_threshold", 0.5)));
  const Expr lowest = n.optional(4) ? asFloat(b, n[4]) : overlap.with(-kInfinity);
  const auto known = static_cast<float>(uniformValue(overlap).value_or(1));
  Kept kept;
  if (dimOf(n[1], 0) > 0 && known < 1)
    std::tie(kept.positions, kept.count) = suppressOnce(b, n[0], n[1], n[2], known, lowest);
  else
    kept = suppressOneSet(n, overlap, lowest, overlap.with(0.0));
  return {trim(b, n, kept.positions, kept.count), kept.count};
}

Values lowerSoft(Builder &b, Node &n) {
  const Kept kept = suppressOneSet(n, asFloat(b, n[3]), asFloat(b, n[4]), asFloat(b, n[5]));
  return {trim(b, n, kept.positions, kept.count),
          b.cast(trim(b, n, kept.scores, kept.count), dtypeOf(n[1])), kept.count};
}

Values lowerWithOverlaps(Builder &b, Node &n) {
  const Value byKept = b.transpose(n[0], {1, 0});
  const Kept kept =
      withoutBatch(b, suppressInLoop(Expr(b, n[1]).expand(0), n[2], {b, n[3]}, {b, n[4]},
                                     {b, b.scalar(DType::F32, 0)}, [&](Value best) {
                                       return Expr(b, b.gather(byKept, b.squeeze(best, -1)));
                                     }));
  return trim(b, n, kept.positions, kept.count);
}

/// (boxes [batch, count, 1 or classes, 4], scores [batch, count, classes], limit per class, limit,
/// overlap threshold, score threshold)
Values lowerCombined(Builder &b, Node &n) {
  const Value perClass = b.min(n[2], b.dim(n[1], 1));
  const Value byClass = b.transpose(n[1], {0, 2, 1});
  const Value boxes = b.mergeAxes(
      b.broadcastTo(b.transpose(n[0], {0, 2, 1, 3}), b.concat({b.shape(byClass), b.ints(4)}, 0)),
      {2, 1, 1});
  const Kept kept = suppressBoxesInLoop({b, boxes}, {b, b.mergeAxes(byClass, {2, 1})}, perClass,
                                        {b, n[4]}, {b, n[5]}, {b, b.scalar(DType::F32, 0)});

  const Expr batch(b, b.dim(n[1], 0));
  const Expr classes(b, b.dim(n[1], 2));
  const Value total =
      n.flag("pad_per_class") ? b.min(n[3], classes.apply(Binary::Mul, n[2])) : n[3];
  const Expr candidates = classes.apply(Binary::Mul, perClass);
  const Value ranked = min(candidates, total);
  const Value scores =
      (upTo(b, perClass) < Expr(b, kept.count).expand(-1)).choose(kept.scores, -kInfinity);
  const Values best =
      b.makeSeveral<TopKOp>(2, b.reshape(scores, b.stack({batch, candidates}, 0)), ranked);
  const Value keptBoxes =
      b.reshape(b.gather(boxes, kept.positions, 1, 1), b.stack({batch, candidates, b.index(4)}, 0));
  Expr bestBoxes(b, b.gather(keptBoxes, best[1], 1, 1));
  if (n.flag("clip_boxes", true))
    bestBoxes = clamp(bestBoxes, 0.0, 1.0);

  const Expr valid = Expr(b, best[0]) > -kInfinity;
  auto finish = [&](Value x) {
    const Value masked = (rankOf(x) == 3 ? valid.expand(-1) : valid).choose(x, 0.0);
    Shape second(2 * rankOf(x), 0);
    second[3] = 1;
    const Value amounts = b.mul(b.reshape(b.ints(second), {rankOf(x), 2}), b.sub(total, ranked));
    return b.make<PadOp>(masked, amounts, b.scalar(DType::F32, 0));
  };
  return {finish(bestBoxes), finish(best[0]), finish(asFloat(b, b.div(best[1], perClass))),
          valid.as(DType::I32).sum(1)};
}

} // namespace

void addSuppressionOps(Operators &rows) {
  rows.add("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3", lowerHard);
  rows.add("NonMaxSuppressionV4", lowerHard, "selected_indices valid_outputs");
  rows.add("NonMaxSuppressionV5", lowerSoft, "selected_indices selected_scores valid_outputs");
  rows.add("NonMaxSuppressionWithOverlaps", lowerWithOverlaps);
  rows.add("CombinedNonMaxSuppression", lowerCombined,
           "nmsed_boxes nmsed_scores nmsed_classes valid_detections");
  rows.add(
      kDetection,
      [](Builder &b, Node &n) { return detect(b, n.operands, n.op->getAttrDictionary()); },
      "boxes classes scores count");
}

} // namespace lathe::tf
