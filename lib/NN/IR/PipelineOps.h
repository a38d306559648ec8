#pragma once

#include "NN/IR/Dialect.h"

#define GET_OP_CLASSES
#include "NN/IR/PipelineOps.h.inc"

namespace lathe::nn {

/// How many later trips do not yet see a trip's update of a table.
constexpr int64_t kUpdateDelay = 2;

} // namespace lathe::nn
