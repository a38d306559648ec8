#pragma once

#include "Import/TensorFlow/Files/Bundle.h"
#include "Import/TensorFlow/Files/Graph.h"

namespace lathe::tf {

/// For each node of a TF2 SavedModel that hands a variable to a function, the variable's key in the
/// checkpoint. `objects` is the SavedObjectGraph message.
std::vector<std::pair<const GraphNode *, std::string>>
checkpointKeysByObject(Graph &graph, StringRef objects, Bundle &checkpoint);

} // namespace lathe::tf
