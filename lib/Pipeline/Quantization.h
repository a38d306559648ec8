// The quantizer's place in a conversion: its options, its data and its verdict.
#pragma once

#include "Data/Dataset.h"
#include "Quantize/Budget.h"
#include "Quantize/LayerErrors.h"
#include "Report/Results.h"
#include "Verify/Verify.h"

namespace lathe {

/// A path may also be of statistics that `lathe calibrate` wrote.
struct CalibrationData : SampleInputs {
  ImageOptions images;
};

/// What is given here overrides the recipe.
struct QuantizeOptions {
  std::optional<quant::Mode> mode;
  bool searches = false;
  std::string recipeFile;
  std::string recipeToWrite;
  std::optional<int64_t> minElements, blockSize;
  /// The last two go before the first.
  std::optional<DType> ioType, inputType, outputType;
  bool integerOnly = false;
  CalibrationData calibration;
  SampleInputs eval;
  quant::Budget budget;
};

Flags flagsOf(CalibrationData &data);
Flags flagsOf(QuantizeOptions &options);

/// The recipe that the options spell, or nothing if they ask for no quantization. Throws if they
/// contradict each other.
std::optional<quant::Recipe> recipeOf(const QuantizeOptions &options);

/// For a language model, in the place of the data that the options name. All are of one signature.
struct TextSamples {
  Samples calibration, judges;
  std::string judgesName;
};

struct QuantizationJob {
  const QuantizeOptions &options;
  quant::Recipe recipe;
  const nn::TargetRules &target;
  /// Null under --no-verify.
  const VerifyOptions *verification;
  std::function<void(StringRef)> progress;
  const TextSamples *texts = nullptr;
  /// Whether each layer's error is wanted, whatever that costs.
  bool reportsLayers = false;
};

struct QuantizedModel {
  mlir::OwningOpRef<ModuleOp> module;
  QuantizeReport report;
  /// Real inputs, to hold the written file against `module` on.
  std::vector<std::pair<std::string, Tensors>> inputs;
};

/// Quantizes `optimized`, which it uses up, and measures the result against `reference`. Throws an
/// error of kind Mismatch if that misses the budget, or has none and is ruined.
QuantizedModel quantizeModel(ModuleOp reference, ModuleOp optimized, const QuantizationJob &job);

/// The statistics of the data, as the text of a file, and how many samples they cover.
std::pair<std::string, int64_t> gatherStatistics(ModuleOp reference, ModuleOp optimized,
                                                 const CalibrationData &data,
                                                 const nn::TargetRules &target,
                                                 const std::function<void(StringRef)> &progress);

} // namespace lathe
