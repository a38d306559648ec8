#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Selection.h"

namespace lathe::tf {

/// Gives each parsed op its layer's name, and the attributes that the text leaves to its types.
void adoptOps(ModuleOp module);

/// Imports a module that was parsed from TensorFlow's MLIR text. The module is changed on the way.
mlir::OwningOpRef<ModuleOp> importText(ModuleOp module, const nn::Selection &selection);

} // namespace lathe::tf
