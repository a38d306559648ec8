#include "Report/Results.h"

namespace lathe {

using namespace quant;

std::map<std::string, int64_t> QuantizeReport::opsByMode() const {
  std::map<std::string, int64_t> counts;
  for (const LayerError &layer : layers)
    ++counts[nameOf(layer.outcome.mode)];
  return counts;
}

std::vector<LayerError> QuantizeReport::worstLayers(size_t most) const {
  std::vector<LayerError> worst;
  llvm::copy_if(layers, std::back_inserter(worst), [](const LayerError &layer) {
    return layer.outcome.mode != Mode::Float && layer.addedNoise > 0;
  });
  std::ranges::sort(
      worst, [](const LayerError &a, const LayerError &b) { return a.addedNoise > b.addedNoise; });
  worst.resize(std::min(most, worst.size()));
  return worst;
}

std::vector<std::string> condense(ArrayRef<std::string> warnings) {
  constexpr size_t kMostWarnings = 6;
  llvm::MapVector<StringRef, std::pair<StringRef, size_t>> byCause;
  for (const StringRef warning : warnings)
    ++byCause.try_emplace(warning.rsplit(", in '").first, warning, 0).first->second.second;
  std::vector<std::string> lines;
  for (const auto &[first, count] : llvm::make_second_range(byCause))
    lines.push_back(cat(first, count > 1 ? cat(" and ", counted(count - 1, "more layer")) : ""));
  // The last says whether the result was verified.
  if (lines.size() > kMostWarnings + 1) {
    lines[kMostWarnings - 1] =
        cat(lines.size() - kMostWarnings, " more warnings; --json lists all");
    lines.erase(lines.begin() + kMostWarnings, lines.end() - 1);
  }
  return lines;
}

std::string verdictOf(const Verification &verification) {
  if (!verification.verified)
    return "not verified: " + verification.reason;
  const StringRef own = verification.runner == kSession ? "a session" : "the builtin interpreter";
  return cat("verified on ", counted(verification.runs, "run"), ": largest error ",
             brief(verification.maxError), ", in ",
             verification.runtime.empty() ? own : verification.runtime);
}

} // namespace lathe
