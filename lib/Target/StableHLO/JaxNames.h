#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::hlo {

/// Names the arguments and results of a function from JAX as its author did. Any other is numbered:
/// an argument by its entry in `keptArguments`, if it has one.
void adoptJaxNames(FuncOp main, Dims keptArguments);

} // namespace lathe::hlo
