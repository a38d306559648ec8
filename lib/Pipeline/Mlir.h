// Models as MLIR text: our own, in nn, and what TensorFlow prints.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Selection.h"

namespace lathe {

/// Throws, naming the line, if the text is not valid.
mlir::OwningOpRef<ModuleOp> parseMlirText(MLIRContext *context, StringRef file,
                                          bool verifies = true);

/// False for StableHLO, which has a reader of its own.
bool isMlirText(StringRef file);
mlir::OwningOpRef<ModuleOp> importMlirText(MLIRContext *context, StringRef file,
                                           const nn::Selection &selection);
/// Writes an nn module, with its weights, its layers' names and the version of the format.
void writeMlirText(ModuleOp module, const AtomicFile &file);

} // namespace lathe
