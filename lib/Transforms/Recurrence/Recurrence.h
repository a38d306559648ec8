// Gives recurrent layers the forms that need no loop.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Makes one op, as in Build/Lstm.h, of each LSTM of fixed sizes that starts from zeros, be it a
/// loop or spelled out step by step. Its cell must not be used elsewhere.
void fuseLstms(ModuleOp module);

/// Spells out each loop that is known to make at most `most` iterations, unless that takes too many
/// ops.
void unrollLoops(ModuleOp module, int64_t most);

} // namespace lathe::nn
