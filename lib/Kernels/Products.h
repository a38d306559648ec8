// Matrix products and convolutions. Images are [batch, spatial..., channels].
#pragma once

#include "Kernels/Window.h"
#include "Tensor/Tensor.h"

namespace lathe::kernels {

/// What follows a product: a bias along the last axis, if there is one, and then a clamp.
struct Epilogue {
  Tensor bias;
  Activation activation = Activation::None;

  [[nodiscard]] Tensor apply(const Tensor &product) const;
};

/// The batch axes broadcast.
Tensor matmul(const Tensor &a, const Tensor &b, bool transposeA, bool transposeB,
              const Epilogue &epilogue);
/// The filter is [outputs, kernel..., inputs / groups].
Tensor conv(const Tensor &x, const Tensor &filter, const Window &window, const Epilogue &epilogue);
/// The filter is [1, kernel..., inputs * multiplier].
Tensor depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                     const Epilogue &epilogue);
/// The filter is [outputs, kernel..., inputs]. `window` slides over the result.
Tensor transposeConv(const Tensor &x, const Tensor &filter, const Window &window, Dims resultShape,
                     const Epilogue &epilogue);

namespace plain {
Tensor matmul(const Tensor &a, const Tensor &b, bool transposeA, bool transposeB,
              const Epilogue &epilogue);
Tensor conv(const Tensor &x, const Tensor &filter, const Window &window, const Epilogue &epilogue);
Tensor depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                     const Epilogue &epilogue);
Tensor transposeConv(const Tensor &x, const Tensor &filter, const Window &window, Dims resultShape,
                     const Epilogue &epilogue);
} // namespace plain

} // namespace lathe::kernels
