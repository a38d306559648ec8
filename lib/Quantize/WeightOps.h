// A float op as one whose weights alone are stored in fewer bits.
#pragma once

#include "Quantize/QuantizedBuilder.h"

namespace lathe::quant {

/// How many weights of `op` that mode could store in fewer bits.
int64_t weightCountOf(Operation *op, Mode mode);

/// How a mode of 4 or 8 bits stores the weights of a layer or a lookup.
WeightFormat formatOf(Operation *op, Mode mode, const Recipe &recipe, const Ties &ties,
                      const nn::TargetRules &target);

/// Nothing if the target has no such form of the op, or the weights do not fit it.
nn::Values buildWithSmallWeights(QuantizedBuilder &builder, Operation *op, Mode mode,
                                 const Recipe &recipe);

} // namespace lathe::quant
