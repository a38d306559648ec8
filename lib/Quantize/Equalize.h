#pragma once

#include "Quantize/CalibrationResult.h"
#include "Quantize/Recipe.h"

namespace lathe::quant {

/// Whether the op that makes `x` has constants that scale each of its channels.
bool canAmplify(Value x, int64_t channels);
/// Changes those constants, and the summaries of the tensors on the way to `x`.
void amplify(Value x, ArrayRef<float> gains, CalibrationResult &calibration);

/// Where the channels of an activation differ much in size, scales the small ones up in the op that
/// makes them and down again in the layers that take them. That is cross-layer equalization after
/// a layer, and smoothing after a norm. It is done only where it lowers the predicted error.
void equalize(ModuleOp module, function_ref<bool(Operation *)> takesIntegers, bool isDensePerTensor,
              CalibrationResult &calibration);

} // namespace lathe::quant
