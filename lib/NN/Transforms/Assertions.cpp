#include "NN/Transforms/Assertions.h"

#include "NN/IR/CoreOps.h"
#include "NN/IR/Module.h"
#include "NN/Transforms/Dependence.h"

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
