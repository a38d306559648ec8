#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

/// A float may be off by atol + rtol * max|reference|. All else must be equal.
struct Tolerance {
  double rtol;
  double atol;
  /// Whether NaN in the reference matches anything, and an infinity any number that is not finite
  /// or is the largest. LiteRT's kernels clamp, so they pass neither on as IEEE 754 says.
  bool excusesNonFinite = false;
};

struct Difference {
  /// Empty if the tensors agree.
  std::string problem;
  /// The largest absolute error among the floats.
  double error = 0;
};

Difference compare(const Tensor &got, const Tensor &reference, Tolerance tolerance);

/// For tensors that agree as a whole: holds each float to the scale of the smallest row or column
/// that it is in, so that scores are not judged by the boxes beside them. `reruns` are the
/// reference's results with other rounding errors, and show how far each element may fairly move.
/// Returns the problem, or "".
std::string compareAtOwnScale(const Tensor &got, const Tensor &reference, Tolerance tolerance,
                              ArrayRef<Tensor> reruns);

} // namespace lathe
