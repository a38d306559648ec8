// Lowers what tensorlathe.Graph traces: the text of an op library, whose function is a signature,
// and which may also hold the op "tf._Gradients".
#pragma once

#include "Support/Error.h"

#include <vector>

namespace lathe::python {

/// Writes it as a model in MLIR text, and returns the warnings.
std::vector<std::string> writeGraph(StringRef text, const std::string &path);
/// Its nn ops, without large constants.
std::string showGraph(StringRef text);

} // namespace lathe::python
