#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// Bit i of each mask speaks of entry i of a slice specification.
struct SliceMasks {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t ellipsis = 0;
  int64_t newAxis = 0;
  int64_t shrink = 0;
};

/// Python's indexing, as TensorFlow's and LiteRT's strided slice encode it.
Value maskedSlice(Builder &b, Value x, Value begin, Value end, Value strides,
                  const SliceMasks &masks);

} // namespace lathe::nn
