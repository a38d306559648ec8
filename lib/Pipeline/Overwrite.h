#pragma once

#include "Support/Error.h"

namespace lathe {

/// Throws an error of kind Usage if writing `output` would replace `model`, one of a SavedModel's
/// own files, one of `others`, or data in a folder among them. Links and other names of the same
/// file count. So does a standard stream such as /dev/stdout, which may be someone's log.
void refuseToOverwrite(const std::string &output, const std::string &model,
                       ArrayRef<std::string> others);

/// Throws such an error if two of `outputs` are one file. Empty ones are left out.
void refuseToShare(ArrayRef<std::string> outputs);

} // namespace lathe
