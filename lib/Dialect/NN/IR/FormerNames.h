#pragma once

#include "Support/Error.h"

namespace lathe::nn {

/// `text` with today's name for each op that stored files know by another, where it follows
/// `prefix`.
std::string withCurrentOpNames(StringRef text, StringRef prefix);

} // namespace lathe::nn
