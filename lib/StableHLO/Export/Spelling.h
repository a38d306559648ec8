#pragma once

#include "StableHLO/Export/Text.h"

namespace lathe::hlo {

/// Why `op`, whose sizes are static, cannot be spelled as it is; empty if it can.
StringRef obstacleTo(Operation *op);
/// Writes an op without regions for which there is no obstacle, and returns its results.
Names spell(Text &text, Operation *op, const Names &operands);

} // namespace lathe::hlo
