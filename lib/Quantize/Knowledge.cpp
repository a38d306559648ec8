#include "Quantize/Knowledge.h"

namespace lathe::quant {

void Knowledge::adopt(ModuleOp module, const Statistics &statistics, bool needsEveryTensor) {
  constexpr float kWildGap = 16 * kFreakGap;
  for (const auto &[value, key] : keysOf(module)) {
    const auto found = statistics.find(key);
    LATHE_REQUIRE(found != statistics.end() || !needsEveryTensor,
                  "the statistics have nothing for ", quote(key),
                  "; make them with the same model, signatures and --target");
    if (found == statistics.end() || found->second.byExponent.empty())
      continue;
    Summary &summary = typical[value] = found->second.typical(kFreakGap);
    if (!nn::specOf(value).compatible({DType::F32, summary.shape}))
      summary.channels = {};
    const Summary all = found->second.typical(kWildGap);
    wide[value] = {all.low, all.high};
  }
}

const Summary *Knowledge::find(Value value) const {
  const auto found = typical.find(value);
  return found == typical.end() ? nullptr : &found->second;
}

} // namespace lathe::quant
