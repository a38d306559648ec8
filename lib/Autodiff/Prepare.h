// Makes a model ready to be differentiated by some of its inputs and weights.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/Module.h"

namespace lathe::autodiff {

/// The float variables that `function` reads, sorted by name.
std::vector<nn::Port> weightsOf(FuncOp function);

/// Those of `names` that are weights of `function`. Throws if one of the others is no input of
/// floats or complex numbers.
std::vector<nn::Port> weightsAmong(FuncOp function, ArrayRef<std::string> names);

/// Freezes the variables that nothing writes, except `weights`, and holds lists in tensors.
/// Functions are replaced, so the one that takes the place of `function` is returned.
FuncOp prepare(FuncOp function, ArrayRef<nn::Port> weights);

/// The one value that stands for each input or weight of `names` throughout `function`.
nn::Values sourcesNamed(FuncOp function, ArrayRef<std::string> names, ArrayRef<nn::Port> weights);

/// Throws unless `function` has such outputs, of floats or complex numbers.
nn::Values targetsNamed(FuncOp function, ArrayRef<std::string> names);

/// Takes the return off `function`, and gives its operands.
nn::Values reopen(FuncOp function);

/// Adds a copy of a signature under another key.
FuncOp copySignature(FuncOp function, StringRef key);

} // namespace lathe::autodiff
