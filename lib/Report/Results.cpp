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

} // namespace lathe
