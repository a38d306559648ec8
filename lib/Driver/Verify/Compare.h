#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

/// A float may be off by atol + rtol * max|reference|. All else must be equal.
struct Tolerance {
  double rtol;
  double atol;
};

struct Difference {
  /// Empty if the tensors agree.
  std::string problem;
  /// The largest absolute error among the floats.
  double error = 0;
};

Difference compare(const Tensor &got, const Tensor &reference, Tolerance tolerance);

} // namespace lathe
