#pragma once

#include "NN/Execute/Executor.h"

namespace lathe {

/// One run of a signature, and what the reference gave.
struct Trial {
  FuncOp function;
  Tensors inputs;
  Tensors outputs;
};

/// Seeded inputs on which `function` runs and gives telling results: one set, or two of different
/// sizes if it has dynamic ones. Throws the model's own error if no such inputs are found.
std::vector<Trial> generateTrials(FuncOp function, const nn::ExecutorOptions &options);

} // namespace lathe
