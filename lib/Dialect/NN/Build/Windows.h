#pragma once

#include "Dialect/NN/Build/Idioms.h"

namespace lathe::nn {

/// The image with the padding that Padding::Same adds.
Value padToSame(Builder &b, Value image, const SlidingWindow &window, Term value);
/// For a window over every axis of `x` that needs no padding: for each tap in row-major order, the
/// element under it at every place.
Values elementsUnderTaps(Builder &b, Value x, Dims kernelSize, Dims strides, Dims dilations);

} // namespace lathe::nn
