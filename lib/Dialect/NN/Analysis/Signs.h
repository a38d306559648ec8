// What is known of a float's sign without running the model.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Whether `x` is sure to be above 0, or has had an epsilon added to keep it so.
bool isKeptFromZero(Value x);

bool isNeverNegative(Value x);

/// Whether `op` may make an infinity or NaN of ordinary numbers, as a division by 0 does.
bool hasPole(Operation *op);

} // namespace lathe::nn
