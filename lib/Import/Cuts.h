#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// The value of --inputs that names each result of `op` that is used. Empty inside a loop or a
/// branch, where a model cannot be cut.
std::string cutAt(Operation *op);

} // namespace lathe::nn
