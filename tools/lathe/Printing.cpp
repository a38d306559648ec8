#include "lathe/Printing.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::cli {
namespace {

constexpr size_t kMostOutputs = 3;

std::string summarize(const quant::OutputQuality &output, const QuantizeReport &report) {
  const quant::Closeness &closeness = output.closeness;
  std::vector<std::string> figures;
  if (const std::optional<double> share = output.matchedShare())
    figures.push_back(cat(brief(100 * *share), "% of the boxes matched"));
  if (closeness.sqnr())
    figures.push_back(cat("SQNR ", brief(*closeness.sqnr()), " dB"));
  if (closeness.agreement() && (!closeness.sqnr() || closeness.holdsClassScores()))
    figures.push_back(cat(closeness.sqnr() ? "top-1 " : "", "agreement ",
                          brief(100 * *closeness.agreement()), "%"));
  if (closeness.holdsClassScores())
    figures.push_back("KL " + brief(*closeness.divergence()));
  if (closeness.cosine() && !output.kind.isRanked && !closeness.holdsProbabilities())
    figures.push_back(cat("cosine ", llvm::format("%.4f", *closeness.cosine())));
  std::vector<std::string> worst;
  if (const quant::Part part = closeness.weakest(); !part.name.empty())
    worst.push_back(cat(brief(part.sqnr), " dB in ", part.name));
  for (const auto &[place, sqnr] : output.worstSamples(closeness.bySample().size() > 2))
    worst.push_back(cat(brief(sqnr), " dB in ", report.sampleNames.at(place)));
  return cat("  ", quote(output.name), ": ", llvm::join(figures, ", "), "\n",
             worst.empty() ? "" : cat("    worst: ", llvm::join(worst, "; "), "\n"));
}

std::string summarizeRepairs(const QuantizeReport &report) {
  std::map<quant::Mode, std::vector<std::string>> layers;
  for (const quant::Rule &rule : report.repairs)
    layers[rule.mode].push_back(rule.layer);
  std::string text =
      layers.empty() ? "" : cat("repaired, as without it ", report.repairedBecause, ":\n");
  for (const auto &[mode, names] : layers)
    text += cat("  to ", quant::nameOf(mode), ": ", quoteAll(names, 4), "\n");
  return text;
}

std::string summarizeQuality(const quant::Quality &quality, const QuantizeReport &report) {
  std::string text = cat("against the source, on ", counted(quality.samples, "sample"), " of ",
                         report.measuredOn, ":\n");
  auto outputs = llvm::to_vector(llvm::make_pointer_range(quality.outputs));
  if (outputs.size() > kMostOutputs)
    std::ranges::sort(outputs, {}, [](const quant::OutputQuality *output) {
      return output->closeness.weakest().sqnr;
    });
  for (const quant::OutputQuality *output : ArrayRef(outputs).take_front(kMostOutputs))
    text += summarize(*output, report);
  if (outputs.size() > kMostOutputs)
    text += cat("  --json has the other ", counted(outputs.size() - kMostOutputs, "output"), "\n");
  if (quality.accuracy)
    text += cat("  accuracy ", brief(quality.accuracy->quantized), "%, from ",
                brief(quality.accuracy->source), "%\n");
  for (const quant::LayerError &layer : report.worstLayers(2))
    text += cat("  noisy layer ", quote(layer.layer), " (", layer.op, "): ", brief(*layer.sqnr),
                " dB\n");
  if (llvm::any_of(quality.outputs,
                   [](const quant::OutputQuality &output) { return output.trust != Trust::Full; }))
    text += "  seeded inputs tell little; give real ones with --eval\n";
  else if (!report.wasSearched && llvm::any_of(quality.outputs, quant::needsRepair))
    text += "  for more, try --quantize auto with a budget, such as --min-sqnr 25\n";
  return text;
}

} // namespace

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

std::string summarize(const Delegation &delegation) {
  return cat(
      delegation.delegate, " should take it in ", counted(delegation.partitions, "partition"),
      delegation.outside.empty() ? "" : ", and leave " + summarize(delegation.outside, 4), "\n");
}

std::string summarize(const Requirements &requirements) {
  constexpr size_t kMostTensors = 3;
  const std::string release = requirements.minRuntime.empty()
                                  ? ""
                                  : cat("needs runtime ", requirements.minRuntime, " or later\n");
  if (!requirements.arena)
    return release;
  const Arena &arena = *requirements.arena;
  std::vector<std::string> peak;
  for (const auto &[name, bytes] : ArrayRef(arena.peak).take_front(kMostTensors))
    peak.push_back(cat(quote(name), " (", bytes, ")"));
  if (arena.peak.size() > kMostTensors)
    peak.push_back(cat(arena.peak.size() - kMostTensors, " more"));
  return cat(release, "Micro's arena: ", arena.bytes, " bytes, with ", arena.tensorBytes,
             " for tensors", "\n",
             arena.hasOfflinePlan
                 ? "  the file has its own memory plan; a file for Vela needs --no-memory-plan\n"
                 : "",
             peak.empty() ? "" : cat("  at the peak: ", llvm::join(peak, ", "), "\n"));
}

std::string summarize(const QuantizeReport &report) {
  std::string text = "ops by precision";
  for (StringRef separator = ": "; const auto &[mode, count] : report.opsByMode())
    text += cat(std::exchange(separator, ", "), count, " ", mode);
  text +=
      report.recipeFile.empty() ? "\n" : cat("; the recipe is in ", quote(report.recipeFile), "\n");
  using Obstacle = quant::Outcome::Obstacle;
  // The others are warnings.
  for (const Obstacle obstacle : {Obstacle::FewWeights, Obstacle::NoWeights, Obstacle::Cost}) {
    llvm::SetVector<StringRef> layers;
    for (const quant::LayerError &layer : report.layers)
      if (layer.outcome.obstacle == obstacle)
        layers.insert(layer.layer);
    if (!layers.empty())
      text += cat("left float, ",
                  obstacle == Obstacle::FewWeights
                      ? "with under " + counted(report.recipe.minElements, "weight")
                      : cat("as ", quant::explain(obstacle)),
                  ": ", quoteAll(llvm::to_vector_of<std::string>(layers), 3), "\n");
  }
  return text + summarizeRepairs(report) +
         (report.quality ? summarizeQuality(*report.quality, report) : "");
}

} // namespace lathe::cli
