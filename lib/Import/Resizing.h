// Resizing is linear along each axis, so resizing an identity gives its matrix.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// Resizes an image to a vector of two sizes.
using Resizer = function_ref<Value(Value image, Value size)>;

/// [newLength, length]; both are int32 scalars.
Value resizingMatrix(Builder &b, Value length, Value newLength, DType dtype, Resizer resize);
/// The gradient by an image whose height and width are `size`, from that by the resized one.
Value resizeBackward(Builder &b, Value gradient, Value size, Resizer resize);

} // namespace lathe::nn
