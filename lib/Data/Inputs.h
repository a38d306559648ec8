#pragma once

#include "Data/SampleSource.h"
#include "Dialect/NN/IR/Module.h"

namespace lathe {

/// The place of an input's array. One without a name, from an .npy file or as NumPy's "arr_0", is
/// the only input.
std::optional<size_t> findInput(const NamedTensors &arrays, StringRef name, size_t inputCount);

/// The arrays of a file. Those that none of `functions` takes may have any dtype.
NamedTensors readInputs(const std::string &path, ArrayRef<FuncOp> functions);

/// The next arrays of `source`, each with its input's name.
std::optional<GivenArrays> nextNamed(SampleSource &source, ArrayRef<FuncOp> functions);

/// One run for each file and each item, with the name that messages give it.
std::vector<GivenArrays> readRuns(const SampleInputs &data, ArrayRef<FuncOp> functions);

/// The function that `given` is for, or else the default one.
FuncOp functionFor(const GivenArrays &given, ArrayRef<FuncOp> functions);

/// The arrays in the order of the function's inputs. Numbers saved in a wider dtype of the same
/// kind, as NumPy does by default, are converted. Throws, naming the input, if one does not fit.
Tensors bindInputs(FuncOp function, const NamedTensors &arrays);

/// Whether `arrays` has an entry for each of the function's inputs.
bool offersInputs(FuncOp function, const NamedTensors &arrays);
/// Throws, naming the input, if not.
void requireInputs(FuncOp function, const NamedTensors &arrays);

/// The signature to run: the only one, or else the default one. Throws if neither exists.
FuncOp soleSignature(ModuleOp module);

} // namespace lathe
