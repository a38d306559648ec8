// The text of an op library, and the ops that may stand in it.
#pragma once

#include "Import/Node.h"

namespace lathe {

/// Parses and checks a library. Its public functions are its definitions.
mlir::OwningOpRef<ModuleOp> readLibrary(MLIRContext *context, StringRef text);

nn::Lowering findLibraryLowering(Operation *op);

} // namespace lathe
