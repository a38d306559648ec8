#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::autodiff {

enum class Loss : uint8_t { CrossEntropy, MeanSquaredError };
enum class Optimizer : uint8_t { Sgd, Adam };

struct TrainingOptions {
  Loss loss = Loss::CrossEntropy;
  Optimizer optimizer = Optimizer::Sgd;
  /// By default 0.01, or 0.001 for Adam.
  std::optional<double> learningRate;
};

/// Adds the signatures "train", "get_weights" and "set_weights" for some weights of `function`,
/// which must have one output. The module's functions are replaced.
void addTraining(FuncOp function, ArrayRef<std::string> weights, const TrainingOptions &options);

/// 1 for the variable in which Adam averages a gradient, 2 for that of its square, and else 0.
int averagedPower(StringRef variable);

} // namespace lathe::autodiff
