#pragma once

#include "Pipeline/Load.h"
#include "Target/Target.h"

namespace lathe {

/// For a model that `target` refused: a sentence with those of its signatures, `keys`, that it
/// takes, or nothing. Each is tried alone.
std::string adviceOnSignatures(const InputFile &model, nn::Selection selection,
                               ArrayRef<std::string> keys, const Target &target);

} // namespace lathe
