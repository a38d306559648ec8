#pragma once

#include "Import/Node.h"
#include "llvm/ADT/StringMap.h"

namespace lathe::tfl {

/// The builtins that search, scatter and regroup elements, and the 3-D convolutions.
void addRegroupingLowerings(llvm::StringMap<nn::Lowering> &rows);

} // namespace lathe::tfl
