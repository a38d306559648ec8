#include "Transforms/Assertions.h"

#include "Dialect/NN/Analysis/Dependence.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"

namespace lathe::nn {

std::vector<std::string> dropAssertions(ModuleOp module, bool keepsRunnable) {
  SmallVector<AssertOp> assertions;
  module.walk([&](AssertOp op) { assertions.push_back(op); });
  if (assertions.empty() || (keepsRunnable && opaqueBlockers(module).empty()))
    return {};
  std::set<std::string> layers;
  for (AssertOp op : assertions) {
    if (dependsOnInput(op.getCondition(), Through::Elements))
      layers.insert(layerOf(op).str());
    op.erase();
  }
  eraseDeadOps(module);
  return {layers.begin(), layers.end()};
}

} // namespace lathe::nn
