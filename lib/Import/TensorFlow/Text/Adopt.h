#pragma once

#include "Import/Importer.h"

namespace lathe::tf {

/// Imports a module whose ops have been adopted. The module is changed on the way.
mlir::OwningOpRef<ModuleOp> importText(ModuleOp module, nn::FindLowering find,
                                       const nn::Selection &selection);

} // namespace lathe::tf
