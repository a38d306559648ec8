// Models as MLIR text in nn, with their weights.
#pragma once

#include "Import/Reader.h"
#include "Target/Target.h"

namespace lathe {

Reader nnTextReader();
/// A model that it writes is quantized for `eventual`, to which it may yet be converted.
std::unique_ptr<Target> nnTextTarget(const Target &eventual);

/// With its layers' names and the version of the format.
void writeNnText(ModuleOp module, llvm::raw_ostream &stream);
void writeNnText(ModuleOp module, const AtomicFile &file);

} // namespace lathe
