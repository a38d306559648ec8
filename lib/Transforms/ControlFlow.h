// The steps that deal with state, lists, loops and computed sizes.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Holds each list in plain tensors. A list that cannot be is left as an nn.opaque that says why.
void lowerLists(ModuleOp module);
/// Spells each search among keys with arithmetic, except among constant strings.
void lowerTables(ModuleOp module);
/// Drops ops that are known to keep their input's sizes, and computes each size only once.
void simplifySizes(ModuleOp module);
/// Drops the values that loops and branches need not carry, and moves work out of loops.
void optimizeLoops(ModuleOp module);
/// Divides each long loop over the rows of sequences into nested loops over windows of them.
void tileLoops(ModuleOp module);

} // namespace lathe::nn
