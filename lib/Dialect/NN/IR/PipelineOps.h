#pragma once

#include "Dialect/NN/IR/Dialect.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/PipelineOps.h.inc"

namespace lathe::nn {

/// How many later iterations do not yet see an iteration's update of a table.
constexpr int64_t kUpdateDelay = 2;

/// Runs a region of a pipeline. It is never called twice at once.
using StageRunner = function_ref<Tensors(mlir::Region &, Inputs)>;
Tensors runPipeline(PipelineOp op, Inputs operands, StageRunner runStage);

} // namespace lathe::nn
