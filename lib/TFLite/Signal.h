// RFFT2D and the NON_MAX_SUPPRESSION builtins, both ways.
#pragma once

#include "NN/Import/Node.h"
#include "TFLite/Export/Spelling.h"

namespace lathe::tfl {

Spelling spellSignalOp(Operation *op);
void addSignalLowerings(llvm::StringMap<nn::Lowering> &rows);

} // namespace lathe::tfl
