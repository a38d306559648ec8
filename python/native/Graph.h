// Lowers what tensorlathe.Graph traces: the text of an op library, whose function is a signature,
// and which may also hold the op "tf._Gradients".
#pragma once

#include "Support/Error.h"

namespace lathe::python {

/// Writes it as a model in MLIR text, unless `warn` throws.
void writeGraph(StringRef text, const std::string &path, function_ref<void(StringRef)> warn);
/// The same, in memory.
std::string graphAsText(StringRef text, function_ref<void(StringRef)> warn);
/// Its nn ops, without large constants.
std::string showGraph(StringRef text);

} // namespace lathe::python
