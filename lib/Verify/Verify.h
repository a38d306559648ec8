#pragma once

#include "Data/SampleSource.h"
#include "Verify/Runners.h"

namespace lathe {

struct VerifyOptions {
  /// Runs, in order. A signature whose inputs they lack gets seeded inputs.
  SampleInputs data;
  /// More runs, by signature.
  std::vector<std::pair<std::string, Tensors>> inputs;
  std::optional<double> rtol;
  std::optional<double> atol;
  /// A runner's name, or the path of LiteRT's library. Empty for LiteRT where it is found.
  std::string runner;
  /// Whether a quantized op may be a step off, as when the formats round in different ways.
  bool mayRoundDifferently = true;
};

struct Verification {
  /// True only if every signature was compared, and agreed.
  bool verified = false;
  /// Why not, if it is false.
  std::string reason;
  /// The name of the runner that judged; empty if none ran.
  std::string runner;
  /// Its name in messages, if it is the target's own runtime.
  std::string runtime;
  int64_t runs = 0;
  /// The largest absolute error of any float output.
  double maxError = 0;
};

/// Runs both graphs on the same inputs. Throws an error of kind Mismatch, which names the first
/// layer that differs, if they disagree.
///
/// `sourceFile` is the file of the candidate's format that `reference` is the whole of, if there is
/// one. What the target's runtime makes of it then has the last word.
Verification verify(ModuleOp reference, const Candidate &candidate, const VerifyOptions &options,
                    const Bytes &sourceFile = {});

} // namespace lathe
