#pragma once

#include "Dialect/NN/Build/Idioms.h"

namespace lathe::nn {

/// A window that slides over the spatial axes of an image.
struct SlidingWindow {
  Shape kernelSize, strides, dilations;
  Padding padding;
};
/// For each tap in row-major order, the pixels under it at every place of the window.
Values pixelsUnderTaps(Builder &b, Value image, const SlidingWindow &window, Term padValue = 0.0);

/// How much Padding::Same adds, on both sides together, to an axis of `size` for a window that
/// spans `reach` elements.
Value samePadding(Builder &b, Value size, int64_t reach, int64_t stride);
/// The image with the padding that Padding::Same adds.
Value padToSame(Builder &b, Value image, const SlidingWindow &window, Term value);
/// For a window over every axis of `x` that needs no padding: for each tap in row-major order, the
/// element under it at every place.
Values elementsUnderTaps(Builder &b, Value x, Dims kernelSize, Dims strides, Dims dilations);

} // namespace lathe::nn
