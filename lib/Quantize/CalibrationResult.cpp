#include "Quantize/CalibrationResult.h"

namespace lathe::quant {

void CalibrationResult::adopt(ModuleOp module, const Statistics &statistics,
                              bool needsEveryTensor) {
  for (const auto &[value, key] : keysOf(module)) {
    const auto found = statistics.find(key);
    LATHE_REQUIRE(found != statistics.end() || !needsEveryTensor,
                  "the statistics have nothing for ", quote(key),
                  "; make them with the same model, signatures and --target");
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
