// StableHLO has no state. A variable that is written becomes a last argument and a last result of
// every signature, and the function @initial_state gives the first values.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::hlo {

/// Marks such an argument or result, with the variable's name.
constexpr llvm::StringLiteral kState = "nn.state";
constexpr llvm::StringLiteral kInitialState = "initial_state";

void passStateAround(ModuleOp module);
/// The inverse, for a module that was read: marked ports become variables again.
void restoreState(ModuleOp edge);

} // namespace lathe::hlo
