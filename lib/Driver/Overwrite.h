#pragma once

#include "Support/Error.h"

namespace lathe {

/// Throws an error of kind Usage if writing `output` would replace `model`, one of a SavedModel's
/// own files, or one of `others`. Links and other names of the same file count.
void refuseToOverwrite(const std::string &output, const std::string &model,
                       ArrayRef<std::string> others);

} // namespace lathe
