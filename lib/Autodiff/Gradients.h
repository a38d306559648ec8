#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::autodiff {

/// Adds an output "grad_NAME" to a signature for each input or weight in `wrt`: the gradient of the
/// sum of the outputs `of`, or of their real parts. The module's functions are replaced.
void addGradients(FuncOp function, ArrayRef<std::string> of, ArrayRef<std::string> wrt);

} // namespace lathe::autodiff
