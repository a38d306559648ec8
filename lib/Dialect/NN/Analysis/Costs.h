// What a model takes to run. A dynamic size counts as 1, and a loop as one iteration.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

#include <map>

namespace lathe::nn {

struct Costs {
  /// The most bytes of inputs and computed tensors that are alive at once.
  int64_t peakBytes = 0;
  int64_t multiplyAdds = 0;
  /// The bytes of constants, by the kind of op that first uses each.
  std::map<std::string, int64_t> constantBytes;
  /// Whether no size is dynamic and there is no loop or branch.
  bool isExact = true;
};

Costs costsOf(FuncOp function);

/// Reorders the ops of every block so that the peak is lower, where it finds how.
void schedule(ModuleOp module);

/// How often each op occurs in the signatures.
std::map<std::string, int64_t> countOps(ModuleOp module);

} // namespace lathe::nn
