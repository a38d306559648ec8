#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// For a source that spells quantization as arithmetic, or as float ops between nn.dequantize and
/// nn.quantize: makes ops on quantized types of those. Each may round one step differently.
void fuseQDQ(ModuleOp module);
/// Its first half, which only finds the nn.quantize and nn.dequantize. Returns whether it did.
bool findQuantizingArithmetic(ModuleOp module);

} // namespace lathe::nn
