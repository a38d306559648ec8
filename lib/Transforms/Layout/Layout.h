#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Lets ops work in another order of axes wherever that leaves less to transpose.
void propagateLayout(ModuleOp module);

/// Makes each input and output that is a channels-first image channels last.
void putChannelsLast(ModuleOp module);

} // namespace lathe::nn
