// A file's metadata, and the ZIP archive of labels and vocabularies that may follow the model. Both
// travel as attributes of the module.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Target/LiteRT/Files/Wire.h"

namespace lathe::tfl {

/// Leaves out the entries that describe the old file's layout.
void readMetadata(const wire::Model &model, const Bytes &file, ModuleOp module);

/// Each entry's name and bytes, as they hold for the module's inputs and outputs now.
SmallVector<std::pair<StringRef, std::string>> metadataOf(ModuleOp module);
bool hasMetadata(ModuleOp module, StringRef name);
/// Adds an entry, or replaces the one of that name.
void setMetadata(ModuleOp module, StringRef name, StringRef bytes);
/// Valid at any place in a file. Empty if there is none.
/// `place` is where it will start: Android counts its offsets from the start of the whole file.
std::string appendedArchiveOf(ModuleOp module, uint64_t place);

} // namespace lathe::tfl
