#pragma once

#include "Support/Error.h"

namespace lathe {

/// "; did you mean 'NAME'?" if one of `names` is close to `typed`, and otherwise "".
std::string suggestion(StringRef typed, ArrayRef<std::string> names);

} // namespace lathe
