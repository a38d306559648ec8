#include "Data/Inputs.h"
#include "Interpreter/Executor.h"
#include "Pipeline/Overwrite.h"
#include "Tensor/Numpy.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"

#include <list>

namespace lathe::cli {
namespace {

class Run : public Verb {
public:
  Run() : Verb("run", "Run a model on arrays") {
    flags = {modelFlag(path),
             listFlag("--data", "FILE",
                      "An .npz file of inputs; several run in order on one loaded model",
                      dataFiles),
             required(listFlag("--output", "FILE", "The .npz file of outputs, one for each --data",
                               results))};
    llvm::append_range(flags, flagsOf(selection));
  }

  void run(bool printsJson) override {
    if (!dataFiles.empty() && dataFiles.size() != results.size())
      misuse("give one -o for each --data");
    refuseToShare(results);
    const auto read = llvm::to_vector_of<std::string>(
        llvm::concat<const std::string>(dataFiles, selection.opLibraries));
    for (const std::string &result : results)
      refuseToOverwrite(result, path, read);
    Workspace workspace;
    selection.keepsAssertions = true;
    const LoadedModel model = loadRunnable(workspace, path, selection);
    printWarnings(workspace.warnings);
    const FuncOp function = soleSignature(*model.module);
    nn::Executor executor(*model.module, {.keepsWeights = results.size() > 1});
    // Nothing is replaced until every run has succeeded.
    std::list<AtomicFile> files;
    for (auto [i, result] : llvm::enumerate(results)) {
      const NamedTensors arrays =
          dataFiles.empty() ? NamedTensors() : readInputs(dataFiles[i], function);
      const Tensors inputs = within(dataFiles.empty() ? "no --data was given" : quote(dataFiles[i]),
                                    [&] { return bindInputs(function, arrays); });
      NamedTensors outputs;
      for (auto [port, tensor] : llvm::zip(nn::outputsOf(function), executor.run(function, inputs)))
        outputs.push_back({port.name, tensor});
      writeArrays(files.emplace_back(result), outputs);
    }
    commit(llvm::to_vector(llvm::make_pointer_range(files)), [&] {
      if (printsJson)
        return print(
            json::Object{{"outputs", asJson(nn::outputsOf(function))}, {"files", asJson(results)}});
      llvm::outs() << "wrote " << quoteAll(nn::namesOf(nn::outputsOf(function))) << " to "
                   << quoteAll(results) << "\n";
    });
  }

private:
  std::string path;
  nn::Selection selection;
  std::vector<std::string> dataFiles;
  std::vector<std::string> results;
};

} // namespace

std::unique_ptr<Verb> runVerb() { return std::make_unique<Run>(); }

} // namespace lathe::cli
