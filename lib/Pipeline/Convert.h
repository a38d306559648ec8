#pragma once

#include "Pipeline/Gradients.h"
#include "Pipeline/Quantization.h"
#include "Pipeline/Registry.h"

namespace lathe {

/// Lets tests plant faults, to see that verification finds them.
struct ConvertHooks {
  std::function<void(StringRef, ModuleOp)> afterPass;
  std::function<void(const AtomicFile &)> afterWrite;
};

struct ConvertOptions {
  InputFile model;
  std::string output;
  /// Where to write the HTML report; empty for nowhere.
  std::string reportFile;
  /// Each holds its own options.
  std::vector<std::shared_ptr<Target>> targets = makeTargets();
  /// The name of one of them. By default the first, unless the output's name says otherwise.
  std::string target;
  nn::Selection selection;
  Derivation derivation;
  QuantizeOptions quantization;
  nn::PassOptions passes;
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

/// Holds `other` against `model`, as `lathe verify` does. Throws if they disagree, or could not be
/// compared. `warn` is told each warning first.
Verification verifyModels(const InputFile &model, const InputFile &other,
                          const nn::Selection &selection, const VerifyOptions &options,
                          function_ref<void(ArrayRef<std::string>)> warn);

} // namespace lathe
