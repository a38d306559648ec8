#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Reader.h"
#include "Import/Selection.h"

namespace lathe::tf {

Reader savedModelReader();
Reader graphDefReader();

/// Whether `file` starts like the graph file of a SavedModel, or like a GraphDef.
bool isSavedModelFile(StringRef file);
bool isGraphDef(StringRef file);

/// Reads the SavedModel whose saved_model.pb or .pbtxt is `source` into nn.
mlir::OwningOpRef<ModuleOp> importSavedModel(MLIRContext *context, const ModelFile &source,
                                             const nn::Selection &selection);
/// Reads a frozen graph, binary or text, into nn. Without a selection its inputs are the
/// placeholders, and its outputs the nodes that nothing reads.
mlir::OwningOpRef<ModuleOp> importGraphDef(MLIRContext *context, const Bytes &file,
                                           const nn::Selection &selection);

/// Adds what the user can do to the reason of each op that has no lowering.
void adviseOnUnknownOps(ModuleOp module);

} // namespace lathe::tf
