#pragma once

#include "Quantize/Weights.h"

namespace lathe::quant {

/// How a dense layer that rounds its input on each run stores its weights; nothing for other ops.
using HybridFormats = function_ref<std::optional<WeightFormat>(Operation *)>;

/// A few channels of a transformer's activations are far larger than the rest, or far from 0, and
/// take up the range of each row. This centres them and evens them out before such layers, and
/// makes up for it in their weights and biases, wherever that lowers the predicted error.
void smooth(ModuleOp module, const Ties &ties, HybridFormats formatOf,
            CalibrationResult &calibration);

} // namespace lathe::quant
