#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// The ops behind a constant, each after its operands.
SmallVector<Operation *> expressionOf(Value constant);

} // namespace lathe::nn
