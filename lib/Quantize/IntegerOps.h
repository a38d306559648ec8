// A float op as one or a few ops on quantized activations.
#pragma once

#include "Quantize/QuantizedBuilder.h"

namespace lathe::quant {

/// Whether the target can compute `op` on activations of that dtype.
bool hasIntegerForm(Operation *op, DType storage, const nn::TargetRules &target);

/// For an op that has an int8 form: whether that would take it off the target's delegate.
bool leavesDelegate(Operation *op, const nn::TargetRules &target);

/// For an op that has such a form. Nothing if a range that it needs is not known.
nn::Values buildInIntegers(QuantizedBuilder &builder, Operation *op, DType storage);

} // namespace lathe::quant
