#pragma once

#include "Support/Error.h"

namespace lathe {

/// Room for 200 regions in MLIR's generic form, which opens two brackets for each.
constexpr size_t kMaxMlirNesting = 512;

/// Throws if brackets nest deeper than `limit` in JSON or MLIR text. LLVM's parsers recurse for
/// each, and would overflow the stack.
void requireShallow(StringRef text, size_t limit);

} // namespace lathe
