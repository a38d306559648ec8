#pragma once

#include "Quantize/CalibrationResult.h"
#include "Quantize/Recipe.h"

namespace lathe::quant {

/// Where the channels of an activation differ much in size, scales the small ones up in the op that
/// makes them and down again in the layers that take them. That is cross-layer equalization after
/// a layer, and smoothing after a norm. It is done only where it lowers the predicted error.
void equalize(ModuleOp module, const Recipe &recipe, CalibrationResult &calibration);

} // namespace lathe::quant
