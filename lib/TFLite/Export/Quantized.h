// How the ops on quantized types are written.
#pragma once

#include "NN/IR/Quantization.h"
#include "TFLite/Export/Spelling.h"
#include "TFLite/Platforms.h"

namespace lathe::tfl {

/// For an op of the quantized family. No spelling if LiteRT has no kernel for its types.
Spelling spellQuantized(Operation *op);
nn::Verdict judgeQuantized(Operation *op, Platform platform);

} // namespace lathe::tfl
