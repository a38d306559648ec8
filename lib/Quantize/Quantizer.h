#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Quantize/Translate.h"

namespace lathe::quant {

struct CalibrationInput {
  Samples samples;
  /// Made earlier, perhaps elsewhere.
  Statistics statistics;
  std::function<void(StringRef)> progress;
};

/// Calibrates a prepared module once, and then quantizes it by any number of recipes.
class Quantizer {
public:
  /// Later recipes may differ from `recipe` only in their modes, and not in whether activations are
  /// integers. The module is changed, but keeps its meaning.
  Quantizer(ModuleOp prepared, const nn::TargetRules &target, const Recipe &recipe,
            CalibrationInput input);

  Quantized apply(const Recipe &recipe);

  ModuleOp prepared;
  CalibrationResult calibration;
  std::optional<Weights> weights;
  std::optional<Ranges> ranges;

private:
  void evenOutChannels(const Recipe &recipe);
  void tryClipping(const Recipe &recipe, const Samples &samples);

  const nn::TargetRules &target;
};

/// The ops that compute on floats, apart from the conversions of inputs and outputs.
std::vector<nn::Blocker> floatBlockers(const Quantized &quantized);
/// Why an op stays float, for the user.
StringRef explain(Outcome::Obstacle obstacle);

} // namespace lathe::quant
