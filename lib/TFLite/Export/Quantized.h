// How the ops on quantized types are written.
#pragma once

#include "NN/IR/Quantization.h"
#include "NN/Legalize/Legalize.h"
#include "TFLite/Export/Spelling.h"

namespace lathe::tfl {

/// For an op of the quantized family. No spelling if LiteRT has no kernel for its types.
Spelling spellQuantized(Operation *op);
nn::Verdict judgeQuantized(Operation *op);

} // namespace lathe::tfl
