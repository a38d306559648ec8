// RFFT2D and the NON_MAX_SUPPRESSION builtins, both ways.
#pragma once

#include "Import/Node.h"
#include "Target/LiteRT/Export/Builtin.h"

namespace lathe::tfl {

Builtin exportSignalOp(Operation *op);
void addSignalLowerings(llvm::StringMap<nn::Lowering> &rows);

} // namespace lathe::tfl
