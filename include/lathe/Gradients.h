#pragma once

#include "lathe/Convert.h"
#include "lathe/Tensor.h"

namespace lathe::v1 {

/// Does what `lathe grad MODEL --of OF --wrt WRT -o OUTPUT` does, with its other flags as options:
/// writes the model with an output "grad_NAME" for each input or weight in `wrt`.
Result<ConvertReport> addGradients(const std::string &model, const std::string &output,
                                   const std::vector<std::string> &of,
                                   const std::vector<std::string> &wrt,
                                   const Options &options = {});

/// The entry of the Jacobians at which differentiation and central differences agree least.
struct GradientCheck {
  /// Whether every entry is within the tolerance. A NaN is not.
  bool passed = false;
  /// How many entries were compared, and how many there are.
  int64_t compared = 0;
  int64_t total = 0;
  std::string output;
  std::string input;
  /// Positions among the flattened elements. A complex element takes two: real, then imaginary.
  int64_t row = 0;
  int64_t column = 0;
  double analytic = 0;
  double numeric = 0;
};

/// Compares, in float64, the Jacobian of each output in `of` by each input or weight in `wrt`, at
/// `inputs`, or at seeded ones if there are none. A check that does not pass is no error. The
/// options are those of Model::load.
Result<GradientCheck> checkGradients(const std::string &model, const std::vector<std::string> &of,
                                     const std::vector<std::string> &wrt,
                                     const NamedTensors &inputs = {}, const Options &options = {});

} // namespace lathe::v1
