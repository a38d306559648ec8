// Which operators XNNPACK takes, beyond its table in Platforms.cpp, and the partitions that follow.
#pragma once

#include "Target/Target.h"

namespace lathe::tfl {

/// For a legal nn op.
bool staysOnXnnpack(Operation *op);

/// For an exported module.
Delegation delegationOf(ModuleOp module);

} // namespace lathe::tfl
