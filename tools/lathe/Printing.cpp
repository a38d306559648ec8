#include "lathe/Printing.h"

namespace lathe::cli {

std::string summarize(const Counts &counts, size_t limit) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  int64_t total = 0;
  std::string kinds;
  for (auto [i, entry] : llvm::enumerate(sorted)) {
    total += entry.second;
    if (i <= limit)
      kinds += i == limit ? ", ..." : cat(i == 0 ? ": " : ", ", entry.second, " ", entry.first);
  }
  return counted(total, "operator") + kinds;
}

std::string verdictOf(const Verification &verification) {
  if (!verification.verified)
    return "not verified: " + verification.reason;
  return cat("verified on ", counted(verification.runs, "run"), ": largest error ",
             brief(verification.maxError), ", ", describeRunner(verification.runner));
}

std::string summarize(const QuantizeReport &report) {
  std::string text = "ops by precision";
  for (StringRef separator = ": "; const auto &[mode, count] : report.opsByMode())
    text += cat(std::exchange(separator, ", "), count, " ", mode);
  text +=
      report.recipeFile.empty() ? "\n" : cat("; the recipe is in ", quote(report.recipeFile), "\n");
  std::vector<std::string> small;
  for (const quant::LayerError &layer : report.layers)
    if (layer.outcome.obstacle == quant::Outcome::Obstacle::FewWeights)
      small.push_back(layer.layer);
  if (!small.empty())
    text += cat("left float, with under ", counted(report.recipe.minElements, "weight"), ": ",
                quoteAll(small, 3), "\n");
  if (!report.quality)
    return text;
  text += cat("against the source, on ", counted(report.quality->samples, "sample"), " of ",
              report.measuredOn, ":\n");
  for (const auto &[signature, name, closeness] : report.quality->outputs) {
    text += cat("  ", quote(name), ":");
    if (closeness.sqnr())
      text +=
          cat(" SQNR ", brief(*closeness.sqnr()), " dB", closeness.agreement() ? ", top-1" : "");
    text += closeness.agreement() ? cat(" agreement ", brief(100 * *closeness.agreement()), "%\n")
                                  : "\n";
  }
  if (report.quality->accuracy)
    text += cat("  accuracy ", brief(*report.quality->accuracy), "%, from ",
                brief(*report.quality->floatAccuracy), "%\n");
  for (const quant::LayerError &layer : report.worstLayers(3))
    text += cat("  noisy layer ", quote(layer.layer), " (", layer.op, "): ", brief(*layer.sqnr),
                " dB\n");
  return text;
}

} // namespace lathe::cli
