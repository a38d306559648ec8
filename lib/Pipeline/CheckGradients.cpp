#include "Pipeline/CheckGradients.h"

#include "Data/Inputs.h"
#include "Verify/Samples.h"
#include "llvm/Support/Format.h"

namespace lathe {

autodiff::WorstEntry checkGradients(const InputFile &source, const nn::Selection &selection,
                                    const Derivation &derivation, ArrayRef<NamedTensors> points,
                                    ArrayRef<std::string> dataFiles) {
  Workspace workspace;
  const LoadedModel model = loadWithWeights(workspace, source, selection, derivation);
  const FuncOp function = soleSignature(*model.module);
  std::vector<Tensors> inputs;
  for (const NamedTensors &arrays : points)
    inputs.push_back(bindInputs(function, arrays));
  for (const std::string &file : dataFiles)
    inputs.push_back(bindInputs(function, readInputs(file, function)));
  if (inputs.empty())
    inputs.push_back(
        within("the model does not run on generated inputs; give real ones with --data", [&] {
          return generateTrials(function, {.loopTimeLimit = std::chrono::seconds(20)})[0].inputs;
        }));
  const autodiff::WorstEntry worst =
      autodiff::checkGradients(function, derivation.of, derivation.wrt, inputs);
  LATHE_REQUIRE(worst.compared > 0, "there is nothing to check: the tensors are empty");
  return worst;
}

std::string describe(const autodiff::WorstEntry &worst) {
  return cat(quote(worst.output), "[", worst.row, "] by ", quote(worst.input), "[", worst.column,
             "] is ", llvm::format("%.9g", worst.analytic), ", and ",
             llvm::format("%.9g", worst.numeric), " by central differences");
}

} // namespace lathe
