#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe {

/// Whether it begins as a module or a function does, in whatever dialect.
bool isMlirText(StringRef file);

/// Throws, naming the line, if the text is not valid.
mlir::OwningOpRef<ModuleOp> parseMlirText(MLIRContext *context, StringRef file,
                                          bool verifies = true);

} // namespace lathe
