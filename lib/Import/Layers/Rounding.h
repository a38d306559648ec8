// Quantization as ONNX and PyTorch spell it. Ties go to even there, so activations stay arithmetic
// in the reference graph, from which FuseQDQ later makes integer ops.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

struct LinearGrid {
  /// One number, one for each place along `axis`, or one for each `block` of them. `zero` may be
  /// null.
  Value scale, zero;
  int64_t axis = 0;
  int64_t block = 0;
};

Value quantizeLinear(Builder &b, Value x, const LinearGrid &grid, DType to, double low,
                     double high);
/// To the whole range of `to`.
Value quantizeLinear(Builder &b, Value x, const LinearGrid &grid, DType to);
/// As float32. Constants keep their size, which for `bits` of 4 is half a byte.
Value dequantizeLinear(Builder &b, Value stored, const LinearGrid &grid, int bits = 0);

} // namespace lathe::nn
