#include "Pipeline/LoadForSession.h"

#include "Transforms/Passes.h"

namespace lathe {
namespace {

mlir::OwningOpRef<ModuleOp> loadPrivately(Workspace &workspace, const InputFile &source,
                                          nn::Selection selection) {
  const PrivateMappings copies;
  selection.keepsAssertions = true;
  return loadRunnable(workspace, source, selection).module;
}

} // namespace

ServedModel::ServedModel(const InputFile &source, const nn::Selection &selection, bool freezes)
    : program(nn::optimizedForSession(loadPrivately(workspace, source, selection), freezes)) {}

Flag noJitFlag(bool &usesJit) {
  return switchFlag("--no-jit", "Do not compile chains of elementwise ops",
                    [&usesJit] { usesJit = false; });
}

} // namespace lathe
