// What a conversion has to tell, in the summary, the JSON and the page alike.
#pragma once

#include "Quantize/Budget.h"
#include "Quantize/LayerErrors.h"
#include "Target/Target.h"
#include "Verify/Verify.h"

namespace lathe {

struct QuantizeReport {
  quant::Recipe recipe;
  bool wasSearched = false;
  /// Empty if none was written.
  std::string recipeFile;
  int64_t calibrationSamples = 0;
  /// Against the source model. Nothing under --no-verify, unless there are real samples.
  std::optional<quant::Quality> quality;
  /// "the --eval samples", "seeded inputs"...
  std::string measuredOn;
  std::vector<quant::LayerError> layers;
  /// The names of the outputs' worst samples, by their places.
  std::map<size_t, std::string> sampleNames;
  /// The rules that a repair added to the recipe, and what called for them.
  std::vector<quant::Rule> repairs;
  std::string repairedBecause;

  static constexpr size_t kWorstSamples = 3;

  /// How many ops compute in each mode.
  [[nodiscard]] std::map<std::string, int64_t> opsByMode() const;
  /// Those that add the most noise, worst first.
  [[nodiscard]] std::vector<quant::LayerError> worstLayers(size_t most) const;
};

struct ConvertReport {
  std::string sourceFormat;
  uint64_t sourceBytes = 0;
  uint64_t outputBytes = 0;
  std::vector<std::string> signatures;
  std::map<std::string, int64_t> operators;
  Verification verification;
  std::optional<QuantizeReport> quantization;
  std::vector<std::string> warnings;
  /// As the user gave them.
  std::string model, output;
  std::vector<std::string> dataPaths;
  std::optional<Delegation> delegation;
  Requirements requirements;
};

/// Warnings that fit a screen: those with one cause are counted.
std::vector<std::string> condense(ArrayRef<std::string> warnings);

std::string verdictOf(const Verification &verification);

} // namespace lathe
