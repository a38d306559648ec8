#include "Pipeline/LoadForSession.h"

#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/Module.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Passes.h"

namespace lathe {
namespace {

mlir::OwningOpRef<ModuleOp> loadToServe(Workspace &workspace, const std::string &path,
                                        nn::Selection selection) {
  const PrivateMappings copies;
  selection.keepsAssertions = true;
  return loadRunnable(workspace, path, selection).module;
}

} // namespace

mlir::OwningOpRef<ModuleOp> optimizedToServe(mlir::OwningOpRef<ModuleOp> reference, bool freezes) {
  for (const bool lowers : {true, false}) {
    mlir::OwningOpRef<ModuleOp> module = reference->clone();
    if (freezes)
      nn::freezeVariables(*module);
    nn::openFakeQuantization(*module);
    if (lowers) {
      nn::lowerLists(*module);
      nn::lowerTables(*module);
    }
    // What cannot be held in plain tensors can still be run as it is.
    if (!nn::opaqueBlockers(*module).empty())
      continue;
    nn::runOptimizer(*module);
    return module;
  }
  return reference;
}

ServedModel::ServedModel(const std::string &path, const nn::Selection &selection, bool freezes)
    : program(optimizedToServe(loadToServe(workspace, path, selection), freezes)) {}

Flag noJitFlag(bool &usesJit) {
  return switchFlag("--no-jit", "Do not compile chains of elementwise ops",
                    [&usesJit] { usesJit = false; });
}

} // namespace lathe
