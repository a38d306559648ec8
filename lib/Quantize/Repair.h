// Raises the few layers that are to blame for an output under the floor.
#pragma once

#include "Quantize/Budget.h"
#include "Quantize/LayerErrors.h"

namespace lathe::quant {

class Repairer {
public:
  /// `quality` and `layers` tell how the model did without a repair.
  Repairer(Quantizer &quantizer, const Evaluator &evaluator, const Quality &quality,
           ArrayRef<LayerError> layers, bool takesHybridOps,
           std::function<void(StringRef)> progress);

  /// Rules that bring the outputs to the floor, or as near as the recipe's options allow. None if
  /// they would gain little, or if an output stays ruined whatever is raised.
  std::vector<Rule> repair(const Recipe &recipe);
  /// Whether a conversion by this recipe, with its repair, would have no ruined output.
  bool mends(const Recipe &recipe);

private:
  /// Every step that may be taken, the most promising first.
  std::vector<Rule> stepsFor(const Recipe &recipe);
  Quality measure(const Recipe &recipe, const Evaluator &on);
  std::optional<std::vector<Rule>> repairOn(const Evaluator &on, const Recipe &recipe);

  Quantizer &quantizer;
  const Evaluator &evaluator;
  const Quality &before;
  Evaluator probes;
  llvm::StringMap<double> noises;
  bool takesHybridOps;
  std::function<void(StringRef)> progress;
};

} // namespace lathe::quant
