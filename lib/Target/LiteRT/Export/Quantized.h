// How the ops on quantized types are written.
#pragma once

#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Export/Builtin.h"
#include "Target/LiteRT/Platforms.h"

namespace lathe::tfl {

/// For an op of the quantized family. No spelling if LiteRT has no kernel for its types.
Builtin exportQuantized(Operation *op);
nn::Legality checkQuantized(Operation *op, Platform platform);

} // namespace lathe::tfl
