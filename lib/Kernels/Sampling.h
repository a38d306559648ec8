// Kernels that resample images, which are [batch, spatial..., channels].
#pragma once

#include "Kernels/Task.h"
#include "Kernels/Window.h"

namespace lathe::kernels {

/// `kind` is Max or Mean. Padding takes no part, so it does not count toward a mean.
Tensor pool(Reduction kind, const Tensor &x, const Window &window);

/// Resizes the two spatial axes to `size`, placing samples as TensorFlow does.
Tensor resize(Interpolation kind, const Tensor &x, Dims size, bool alignCorners,
              bool halfPixelCenters);

/// LiteRT's bilinear resize of int16, whose positions have only ten bits after the point.
Tensor resizeInFixedPoint(const Tensor &x, Dims size, bool alignCorners, bool halfPixelCenters);

/// These compute only in float32 and float64.
Task poolTask(Reduction kind, const View &x, const Window &window);
Task resizeTask(Interpolation kind, const View &x, Dims size, bool alignCorners,
                bool halfPixelCenters);

} // namespace lathe::kernels
