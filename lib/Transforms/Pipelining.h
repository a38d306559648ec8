// Embedding pipelining; see docs/pipelining.md.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Makes an nn.pipeline of each loop that fits, and warns, with the reason, of each that does not.
void pipelineEmbeddings(ModuleOp module);

/// Spells each nn.pipeline as a plain loop with the same results, for targets that have no other.
void sequencePipelines(ModuleOp module);

} // namespace lathe::nn
