#include "Pipeline/Signatures.h"

#include "Dialect/NN/IR/Module.h"
#include "Pipeline/Pipeline.h"
#include "Support/Suggest.h"

namespace lathe {
namespace {

bool converts(const InputFile &model, const nn::Selection &selection, const Target &target) {
  try {
    Workspace workspace;
    const LoadedModel source = loadModel(workspace, model, selection);
    nn::Passes passes = optimizationPasses(source, false);
    llvm::append_range(passes, target.passes(false));
    nn::runPasses(*source.module, passes);
    return nn::opaqueBlockers(*source.module).empty();
  } catch (const Error &) {
    return false;
  }
}

} // namespace

std::string adviceOnSignatures(const InputFile &model, nn::Selection selection,
                               ArrayRef<std::string> keys, const Target &target) {
  if (keys.size() < 2)
    return "";
  std::vector<std::string> taken;
  for (const std::string &key : keys) {
    selection.signatures = {key};
    if (converts(model, selection, target))
      taken.push_back(key);
  }
  if (taken.empty() || taken.size() == keys.size())
    return "";
  return cat("\nOr choose with --signature among those that convert: ", quoteAll(taken), ".");
}

} // namespace lathe
