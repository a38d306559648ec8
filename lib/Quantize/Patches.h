// Only dense layers have a fast kernel for 4-bit weights, so a convolution is made into one.
#pragma once

#include "Dialect/NN/Analysis/Layer.h"

namespace lathe::quant {

/// Whether `op` is a convolution that patchesOf takes.
bool hasPatches(Operation *op);
/// For each pixel of the result, the window of `image` in one row, as im2col gives it.
Value patchesOf(nn::Builder &b, nn::ConvOp op, Value image);

} // namespace lathe::quant
