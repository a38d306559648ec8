#pragma once

#include "Tensor/Tensor.h"

namespace lathe::kernels {

struct Suppression {
  int64_t limit;
  float overlapThreshold;
  float scoreThreshold;
  float sigma;
  bool repeatsEmpty = false;
};

/// The positions and the scores of the kept boxes, both padded to the limit with 0, and their
/// count.
Tensors nonMaxSuppression(const Tensor &boxes, const Tensor &scores, const Suppression &settings);

/// As nn.detect has them.
struct Detection {
  int64_t classes;
  int64_t limit;
  int64_t classesPerBox;
  std::optional<int64_t> perClass;
  float scoreThreshold;
  float overlapThreshold;
  ArrayRef<float> scales;
};

/// The boxes, classes and scores that are kept, padded with 0, and their count.
Tensors detect(const Tensor &encodings, const Tensor &scores, const Tensor &anchors,
               const Detection &settings);

} // namespace lathe::kernels
