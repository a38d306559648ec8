#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// The ops behind a constant, each after its operands.
SmallVector<Operation *> expressionOf(Value constant);

/// Equal for constants that are made in the same way. It evaluates nothing.
using Identity = std::vector<const void *>;
Identity identityOf(Value constant);

/// A value that depends on constants alone. Each op runs once, and none whose result `known` gives.
Tensor evaluateExpression(Value value, function_ref<Tensor(Value)> known);

} // namespace lathe::nn
