#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/TensorFlow/Files/Graph.h"

namespace lathe::tf {

/// Makes the initializer of `module`, which is in nn, first assign each variable that the module
/// reads its value from the checkpoint at `prefix`.
///
/// Which entry belongs to which variable is read from the graph's own restore op, as TensorFlow's
/// C++ loader does. That holds for TF1 and TF2 alike. What that op misses, as
/// it does for Keras 3 models, is looked up in `objects`, the object graph of TF2.
void restoreVariables(ModuleOp module, Graph &graph, StringRef restoreOp, StringRef objects,
                      const std::string &prefix);

} // namespace lathe::tf
