#pragma once

#include "Target/StableHLO/StableHLO.h"
#include "Transforms/Rules.h"

namespace lathe::hlo {

/// Whether an nn.quantize, nn.dequantize or nn.quantized is written as it is.
bool isWrittenWhole(Operation *op, QuantizedTypes types);
/// Simpler ops for one that is not.
nn::Values expandQuantized(nn::Builder &b, Operation *op, QuantizedTypes types);
/// The plain integers that the kernel of an nn.quantized gives, bit for bit; null if it uses
/// floats.
Value computeInIntegers(nn::Builder &b, Operation *quantized);

} // namespace lathe::hlo
