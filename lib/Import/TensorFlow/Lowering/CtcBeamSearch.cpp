// Prefix beam search, as one loop over the frames for the whole batch.
#include "Import/Layers/Axes.h"
#include "Import/TensorFlow/Lowering/Ctc.h"

namespace lathe::tf {

using namespace nn;

namespace {

/// Each is [batch, beams], the likeliest beam first. A place without a beam has a chance of 0.
struct Beams {
  static Beams of(Builder &b, ValueRange v) { return {{b, v[0]}, {b, v[1]}, {b, v[2]}, {b, v[3]}}; }
  [[nodiscard]] Values values() const { return {labels, length, endsInBlank, endsInLabel}; }

  /// [batch, beams, time], with -1 after the end.
  Expr labels;
  Expr length;
  /// The logarithms of the chances.
  Expr endsInBlank, endsInLabel;
};

Expr isPossible(Expr logChance) { return logChance > kLogZero / 2; }

Expr any(Expr x, int64_t axis) { return x.with(x.b->reduce(Reduction::Any, x, axis)); }

/// For each of `places`, [batch, count], that entry of its row.
Expr pick(Expr x, Value places) { return x.with(x.b->gather(x, places, 1, 1)); }

class Step {
public:
  /// `logs` is [batch, classes], with the blank last.
  Step(const Beams &old, Expr logs, int64_t width)
      : b(*logs.b), old(old), logs(logs), width(width), labelCount(Expr(b, b.dim(logs, 1)) - 1),
        beam(upTo(b, b.index(width))), place(upTo(b, b.dim(old.labels, 2))),
        label(upTo(b, labelCount)) {}

  [[nodiscard]] Beams next() const {
    const Expr total = logSum(old.endsInBlank, old.endsInLabel);
    const Expr isLast = equal(place, old.length.expand(2) - 1);
    const Expr last = isLast.choose(old.labels + 1, 0.0).sum(2) - 1;
    // [batch, child, parent]: whether a beam is another with one more label.
    const Expr stems = isLast.choose(-1, old.labels);
    const Expr isChild =
        Expr(b, b.reduce(Reduction::All, equal(stems.expand(2), old.labels.expand(1)), 3)) &
        (isPossible(total) & (last >= 0)).expand(2) & isPossible(total).expand(1);

    // [batch, beams, labels]. A label can follow itself only after a blank.
    const Expr repeats = equal(label, last.expand(2));
    const Expr grown = repeats.choose(old.endsInBlank.expand(2), total.expand(2)) +
                       logs.with(sliceAlong(b, logs, 1, int64_t{0}, labelCount.value)).expand(1);
    // What is already a beam adds to that beam.
    const Expr parent = isChild.choose(beam, 0.0).sum(2);
    const Expr route = parent * labelCount + max(last, 0.0);
    const Expr hasParent = any(isChild, 2);
    const Expr inherited = hasParent.choose(pick(flat(grown), route), kLogZero);
    const Expr endsInLabel = logSum(old.endsInLabel + pick(logs, max(last, 0.0)), inherited);
    const Expr endsInBlank = total + logs.with(b.gather(logs, labelCount, 1)).expand(1);
    const Expr stays = logSum(endsInBlank, endsInLabel);
    const DType real = DType::F32;
    const Expr isBeam = Expr(b, b.matmul(isChild.as(real), repeats.as(real), true)) > 0.5;
    const Expr fresh = isBeam.choose(kLogZero, grown);

    const Expr growing =
        barren(stays, fresh, isChild, parent, last).expand(2).choose(kLogZero, fresh);
    const Values best =
        b.makeSeveral<TopKOp>(2, b.concat({stays, flat(growing)}, 1), b.index(width));
    const Expr choice(b, best[1]);
    const Expr isNew = choice >= static_cast<double>(width);
    const Expr step = max(choice - static_cast<double>(width), 0.0);
    const Expr source = isNew.choose(step / labelCount, choice);
    const Expr length = pick(old.length, source);
    const Expr isAdded = isNew.expand(2) & equal(place, length.expand(2));
    return {isAdded.choose(step.apply(Binary::FloorMod, labelCount).expand(2),
                           pick(old.labels, source)),
            length + isNew.as(DType::I32), isNew.choose(kLogZero, pick(endsInBlank, source)),
            isNew.choose(best[0], pick(endsInLabel, source))};
  }

private:
  [[nodiscard]] Expr flat(Expr x) const { return x.with(b.mergeAxes(x, {1, 2})); }

  /// TensorFlow grows the beams in turn, label by label, and each candidate may push out another.
  /// A beam that is out when its parent comes to its label is forgotten, and does not grow.
  [[nodiscard]] Expr barren(Expr stays, Expr fresh, Expr isChild, Expr parent, Expr last) const {
    auto count = [](Expr x) { return x.as(DType::I32).sum(-1); };
    const Expr own = stays.expand(2);
    const Expr passedFirst = count(stays.expand(1) > own) +
                             count((pick(fresh, parent) > own) & (label < last.expand(2)));
    // [batch, beam, grower]. More than a beam's width of one grower's candidates change nothing.
    const Expr best(b, b.makeSeveral<TopKOp>(2, fresh.value,
                                             min(labelCount, static_cast<double>(width)).value)[0]);
    const Expr passed =
        (beam < parent.expand(2)).choose(count(best.expand(1) > own.expand(3)), 0.0);
    const Expr isAfterParent = isChild & (beam < beam.expand(1));
    // Each beam depends only on those before it, so this settles.
    return {b, b.loop(
                   {b.fill(b.shape(stays), DType::Bool, 0), b.scalar(DType::Bool, 1)},
                   [](ValueRange v) { return v[1]; },
                   [&](ValueRange v) -> Values {
                     const Expr grows = Expr(b, v[0]).apply(Unary::Not).expand(1);
                     const Expr rank = passedFirst + grows.choose(passed, 0.0).sum(2);
                     const Expr isOut =
                         any(isAfterParent & grows, 2) & (rank >= static_cast<double>(width));
                     return {isOut,
                             b.reduce(Reduction::Any, isOut.apply(Binary::NotEqual, v[0]), {0, 1})};
                   })[0]};
  }

  Builder &b;
  Beams old;
  Expr logs;
  int64_t width;
  Expr labelCount;
  /// The positions along each axis.
  Expr beam, place, label;
};

} // namespace

Values lowerBeamSearch(Builder &b, Node &n) {
  constexpr int64_t kWidest = 1 << 12;
  const int64_t width = n.integer("beam_width");
  const int64_t paths = n.integer("top_paths");
  LATHE_REQUIRE(paths > 0 && paths <= width && width <= kWidest,
                "it needs 0 < top_paths <= beam_width <= ", kWidest);
  const Expr logs = logProbabilities(b, n[0]);
  const Value shape = sizes(b, {b.dim(n[0], 1), width});
  const Value never = b.fill(shape, dtypeOf(n[0]), kLogZero);
  const Values start{b.fill(sizes(b, {shape, b.dim(n[0], 0)}), DType::I32, -1),
                     b.fill(shape, DType::I32, 0),
                     equal(upTo(b, b.index(width)), 0.0).choose(0.0, never), never};
  const Beams beams = Beams::of(
      b, forEachIndex(b, b.dim(n[0], 0), start, [&](Value t, ValueRange v) {
        Values next = Step(Beams::of(b, v), logs.with(b.gather(logs, t)), width).next().values();
        for (auto [after, before] : llvm::zip(next, v))
          after = b.reshape(
              b.select(withTrailingAxes(b, b.less(t, n[1]), rankOf(after)), after, before),
              b.shape(before));
        return next;
      }));

  Values results(3 * paths, Value());
  for (int64_t path = 0; path < paths; ++path) {
    const Expr labels(b, b.gather(beams.labels, b.index(path), 1));
    Expr emits = labels >= 0;
    if (n.flag("merge_repeated", true))
      emits = emits & labels.apply(Binary::NotEqual, shifted(labels, 1, -1));
    for (auto [kind, value] : llvm::enumerate(emittedLabels(b, labels, emits)))
      results[kind * paths + path] = value;
  }
  const Expr total = logSum(beams.endsInBlank, beams.endsInLabel);
  results.push_back(b.slice(isPossible(total).choose(total, -kInfinity), 1, 0, paths));
  return results;
}

} // namespace lathe::tf
