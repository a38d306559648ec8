// Cuts NumPy's arrays into samples.
#pragma once

#include "Data/Samples.h"
#include "Dialect/NN/IR/Module.h"
#include "Tensor/Numpy.h"

namespace lathe {

/// By signature.
using Dataset = std::map<std::string, Samples>;
using Arrays = std::vector<StoredArray>;

constexpr llvm::StringLiteral kLabels = "labels";
/// A string that keeps the arrays beside it to one signature.
constexpr llvm::StringLiteral kSignature = "lathe.signature";

/// Adds the samples of each of `functions` whose inputs the arrays hold. `open` gives the same
/// arrays each time.
void addArrays(Dataset &dataset, const std::string &name, ArrayRef<FuncOp> functions,
               const std::function<std::shared_ptr<const Arrays>()> &open);

/// The sample that `read` gives the arrays of. Throws, naming it, if they do not fit or are not
/// finite.
Sample sampleOf(FuncOp function, const std::string &name, function_ref<NamedTensors()> read);

} // namespace lathe
