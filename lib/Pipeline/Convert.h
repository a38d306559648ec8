#pragma once

#include "Pipeline/Gradients.h"
#include "Pipeline/Quantization.h"
#include "Pipeline/StableHlo.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/Platforms.h"
#include "Verify/Verify.h"

namespace lathe {

/// Lets tests plant faults, to see that verification finds them.
struct ConvertHooks {
  std::function<void(ModuleOp)> afterOptimize;
  std::function<void(ModuleOp)> afterExport;
  std::function<void(const AtomicFile &)> afterWrite;
};

enum class Format : uint8_t { TFLite, StableHlo, Mlir };

struct ConvertOptions {
  std::string model;
  std::string output;
  /// Where to write the HTML report; empty for nowhere.
  std::string reportFile;
  /// By default .tflite, unless the output's name says otherwise.
  std::optional<Format> format;
  StableHloOptions stableHlo;
  nn::Selection selection;
  Derivation derivation;
  QuantizeOptions quantization;
  bool sparsify = false;
  /// Whether forms may be written that only XNNPACK runs fast.
  bool countsOnXnnpack = true;
  bool putsWeightsFirst = false;
  /// Asks for LiteRT's fused LSTM in the place of a loop.
  bool fuseRnn = false;
  tfl::Platform platform = tfl::Platform::LiteRt;
  tfl::Fallback fallback = tfl::Fallback::Refuse;
  bool allowsPrecisionLoss = false;
  /// Whether a warning, such as that the result is not verified, is an error.
  bool strict = false;
  bool verify = true;
  VerifyOptions verification;
  /// Told the name of each stage as it begins.
  std::function<void(StringRef)> progress;
  ConvertHooks hooks;
};

/// The output is replaced only once all else has succeeded. The last step is `announce`, which is
/// for telling the user: if it throws, the old files are put back.
ConvertReport convert(const ConvertOptions &options,
                      function_ref<void(const ConvertReport &)> announce = {});

struct CalibrateReport {
  int64_t samples = 0;
  std::vector<std::string> warnings;
};

/// Writes the statistics that a conversion with these options would gather.
void calibrate(const ConvertOptions &options, function_ref<void(const CalibrateReport &)> announce);

/// How often each op occurs in the signatures of an nn module.
std::map<std::string, int64_t> countOps(ModuleOp module);

/// Offers every step of a conversion to lathe-opt.
void registerPasses();

} // namespace lathe
