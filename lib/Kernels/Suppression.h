#pragma once

#include "Tensor/Tensor.h"

namespace lathe::kernels {

struct Suppression {
  int64_t limit;
  float overlapThreshold;
  float scoreThreshold;
  float sigma;
};

/// The positions and the scores of the kept boxes, both padded to the limit with 0, and their
/// count.
Tensors nonMaxSuppression(const Tensor &boxes, const Tensor &scores, const Suppression &settings);

} // namespace lathe::kernels
