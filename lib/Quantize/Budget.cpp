#include "Quantize/Budget.h"

namespace lathe::quant {
namespace {

// docs/benchmarks.md has the task results of pretrained models that these come from.
constexpr double kRuinedSqnr = 6;
constexpr double kRuinedTop1 = 2.0 / 3;
constexpr double kRuinedKl = 0.5;
/// The error is then half of the signal, or of all that varies in it.
constexpr double kNoLikeness = 3;

std::string percent(double share) { return brief(100 * share) + "%"; }

/// Rows scatter about the whole by a few dB, which a budget does not mean to count.
Part boundedPartOf(const OutputQuality &output) {
  constexpr double kScatter = 6;
  const Part whole{"", *output.closeness.sqnr()};
  const Part weakest = output.closeness.weakest();
  return weakest.sqnr < whole.sqnr - kScatter ? weakest : whole;
}

using Figure = std::optional<double> (Closeness::*)() const;

/// The outputs that have the figure; of those, only the class scores if there are any.
SmallVector<const OutputQuality *> having(const Quality &quality, Figure figure, bool prefersScores,
                                          StringRef need) {
  SmallVector<const OutputQuality *> found;
  for (const OutputQuality &output : quality.outputs)
    if ((output.closeness.*figure)() && !output.followsBoxes)
      found.push_back(&output);
  LATHE_REQUIRE(!found.empty(), need);
  auto isOther = [](const OutputQuality *o) {
    return o->closeness.sqnr() && !o->closeness.holdsClassScores();
  };
  if (prefersScores && !llvm::all_of(found, isOther))
    llvm::erase_if(found, isOther);
  return found;
}

std::string lossOfClasses(const Closeness &scores) {
  const double sqnr = *scores.sqnr();
  const double top1 = *scores.agreement();
  // Where the classes are nearly even, any rounding changes the top one, and that does no harm.
  const bool isDrowned = sqnr < 2 * kRuinedSqnr && scores.sqnrWithOffset() > sqnr + kRuinedSqnr;
  if (top1 >= kRuinedTop1 ||
      !(*scores.divergence() > kRuinedKl || sqnr < kRuinedSqnr || (top1 < 0.5 && isDrowned)))
    return "";
  return cat("its top-1 agreement is only ", percent(top1), ", with a KL divergence of ",
             brief(*scores.divergence()));
}

std::string lossOfValues(const Closeness &values) {
  const Part part = values.weakest();
  if (!part.name.empty() && part.sqnr < kRuinedSqnr && *values.sqnr() >= kRuinedSqnr)
    return cat("in ", part.name, " its SQNR is only ", brief(part.sqnr), " dB",
               part.dwarfedBy < 8
                   ? ""
                   : cat(", beside values ", std::llround(part.dwarfedBy), " times as large"));
  if (values.sqnrWithOffset() < kRuinedSqnr &&
      (!values.holdsClassScores() || *values.sqnr() < kNoLikeness))
    return cat("its SQNR is only ", brief(*values.sqnr()), " dB");
  return values.sqnrOfVariation() < kNoLikeness && !values.holdsClassScores()
             ? "its error is nearly as large as its variation"
             : "";
}

} // namespace

bool Budget::binds() const {
  return minSqnr > 0 || minCosine || minTop1 || maxKl || maxAccuracyDrop;
}

std::string Budget::missedBy(const Quality &quality) const {
  std::string miss;
  auto bound = [&](std::optional<double> limit, Figure figure, StringRef flag, StringRef name) {
    if (!limit)
      return;
    const bool isDivergence = figure == &Closeness::divergence;
    for (const OutputQuality *output :
         having(quality, figure, figure != &Closeness::cosine,
                cat(flag, " needs an output with several floats on its last axis")))
      if (const double found = *(output->closeness.*figure)();
          miss.empty() && (isDivergence ? found > *limit : found < *limit))
        miss = cat(describe(*output, {}), " has ", name, " of ", llvm::format("%.5g", found),
                   isDivergence ? ", over " : ", under ", flag, " ", llvm::format("%g", *limit));
  };
  if (double least = minSqnr.value_or(0); least > 0)
    for (const OutputQuality *output : having(quality, &Closeness::sqnr, false,
                                              "--min-sqnr needs a float output; use --min-top1")) {
      if (const Part part =
              boundsParts ? boundedPartOf(*output) : Part{"", *output->closeness.sqnr()};
          part.sqnr < least) {
        least = part.sqnr;
        miss = cat(describe(*output, part), " has an SQNR of ", brief(least),
                   " dB, under --min-sqnr ", brief(*minSqnr));
      }
      // The SQNR of boxes is that of the ones that are still found.
      if (output->matchedShare() && !ruinOf(*output).empty())
        miss = cat(describe(*output, {}), " is ruined: ", ruinOf(*output));
    }
  bound(minCosine, &Closeness::cosine, "--min-cosine", "a cosine");
  bound(minTop1, &Closeness::agreement, "--min-top1", "a top-1 agreement");
  bound(maxKl, &Closeness::divergence, "--max-kl", "a KL divergence");
  if (!maxAccuracyDrop)
    return miss;
  const std::optional<Accuracy> &accuracy = quality.accuracy;
  LATHE_REQUIRE(accuracy,
                "--max-accuracy-drop needs --eval data with an array 'labels', which holds a class "
                "for each row of an output");
  LATHE_REQUIRE(!accuracy->isNearChance(), describeChance(*accuracy));
  if (miss.empty() && accuracy->source - accuracy->quantized > *maxAccuracyDrop + 1e-9)
    return cat("accuracy falls from ", brief(accuracy->source), "% to ", brief(accuracy->quantized),
               "%, by more than --max-accuracy-drop ", brief(*maxAccuracyDrop));
  return miss;
}

std::string ruinOf(const OutputQuality &output) {
  const Closeness &closeness = output.closeness;
  if (output.followsBoxes)
    return "";
  // Noise gives a model no reason for any answer, so only the loss of all likeness tells.
  if (output.trust != Trust::Full)
    return closeness.sqnr().value_or(kFloor) < kNoLikeness && !closeness.holdsProbabilities() &&
                   !output.kind.isRanked
               ? cat("its SQNR is only ", brief(*closeness.sqnr()), " dB")
               : "";
  if (output.matchedShare().value_or(1) < 0.5)
    return cat("only ", percent(*output.matchedShare()), " of its boxes are still found");
  if (!closeness.sqnr())
    return closeness.agreement().value_or(1) < 0.5
               ? cat("only ", percent(*closeness.agreement()), " of its values are right")
               : "";
  const std::string classes = closeness.holdsClassScores() ? lossOfClasses(closeness) : "";
  return !classes.empty() || closeness.holdsProbabilities() ? classes : lossOfValues(closeness);
}

bool isJudged(const OutputQuality &output) {
  return output.trust != Trust::None && !output.kind.mayDiverge && !output.followsBoxes;
}

bool needsRepair(const OutputQuality &output) {
  return isJudged(output) &&
         (!ruinOf(output).empty() ||
          (output.trust == Trust::Full && output.closeness.weakest().sqnr < kFloor));
}

std::string describe(const OutputQuality &output, const Part &part) {
  return cat(part.name, part.name.empty() ? "" : " of ", "the output ", quote(output.name));
}

std::string describeChance(const Accuracy &accuracy) {
  return cat("the float model itself gets only ", brief(accuracy.source),
             "% of the labels right, which guessing would too; the labels or the preprocessing are "
             "wrong");
}

} // namespace lathe::quant
