// What a GraphDef says of a node, and MLIR text leaves to its types and its location.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tf {

/// Gives each parsed op its layer's name, and the attributes that the text leaves to its types.
void adoptOps(ModuleOp module);
/// Sets the attributes that say what a tensor of `type` is.
void setSpec(Operation *op, Type type);

} // namespace lathe::tf
