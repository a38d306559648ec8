#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::autodiff {

/// float64 for any float, complex128 for any complex number, and otherwise `dtype`.
DType widest(DType dtype);

/// Makes a module that holds no lists compute in the widest dtypes, wherever its ops can.
void widenFloats(ModuleOp module);

} // namespace lathe::autodiff
