#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::tf {

/// Gives the results of an op that decodes sound or an image their types. It has no kernel here,
/// but a model can then be cut at it, or anywhere after it.
void typeDecodedResults(mlir::OperationState &op);

} // namespace lathe::tf
