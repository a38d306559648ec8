#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Erases the assertions. If it `keepsRunnable`, they stay unless an op is not understood, which
/// they may be all that needs. Returns the layers of those that the values of an input could have
/// failed.
std::vector<std::string> dropAssertions(ModuleOp module, bool keepsRunnable);

} // namespace lathe::nn
