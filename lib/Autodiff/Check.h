// The gradient checker.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::autodiff {

/// The entry of the Jacobians at which differentiation and central differences agree least.
struct WorstEntry {
  /// Whether every entry is within the tolerance. A NaN is not.
  [[nodiscard]] bool passed() const { return share <= 1; }

  /// Its error, as a share of what is allowed.
  double share = -1;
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

/// Compares the Jacobian of each output in `of` by each input or weight in `wrt`, at each set of
/// inputs. It works on a copy of the model, in float64. Large tensors are sampled.
WorstEntry checkGradients(FuncOp function, ArrayRef<std::string> of, ArrayRef<std::string> wrt,
                          ArrayRef<Tensors> points);

} // namespace lathe::autodiff
