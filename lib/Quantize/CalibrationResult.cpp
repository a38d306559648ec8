#include "Quantize/CalibrationResult.h"
#include "Quantize/Graph.h"

namespace lathe::quant {

void CalibrationResult::adopt(ModuleOp module, const Statistics &statistics,
                              bool needsEveryTensor) {
  for (const auto &[value, key] : keysOf(module)) {
    const auto found = statistics.find(key);
    // Another release may have written a layer with other ops around it. One without a range stays
    // float.
    Operation *op = value.getDefiningOp();
    LATHE_REQUIRE(found != statistics.end() || !needsEveryTensor || (op && !weightedLayer(op)),
                  "the statistics have nothing for ", quote(key),
                  "; make them with the same model, signatures and --target");
    if (found == statistics.end() && needsEveryTensor && nn::onlyPermutes(op))
      if (const Summary *same = find(op->getOperand(0))) {
        Summary copy = *same;
        copy.channels = {};
        summaries[value] = std::move(copy);
      }
    if (found == statistics.end() || found->second.byExponent.empty())
      continue;
    Summary &summary = summaries[value] = found->second.all();
    if (!nn::specOf(value).compatible({DType::F32, summary.shape}))
      summary.channels = {};
    if (found->second.usualPeak() < summary.peak())
      withOutliers.insert(value);
  }
}

const Summary *CalibrationResult::find(Value value) const {
  const auto found = summaries.find(value);
  return found == summaries.end() ? nullptr : &found->second;
}

} // namespace lathe::quant
