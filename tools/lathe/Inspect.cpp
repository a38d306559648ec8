#include "Dialect/NN/Analysis/Costs.h"
#include "Dialect/NN/IR/Constants.h"
#include "Pipeline/Load.h"
#include "Transforms/Passes.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

json::Object signatureAsJson(FuncOp function) {
  const nn::Costs costs = nn::costsOf(function);
  return json::Object{{"inputs", asJson(nn::inputsOf(function))},
                      {"outputs", asJson(nn::outputsOf(function))},
                      {"peak_bytes", costs.peakBytes},
                      {"multiply_adds", costs.multiplyAdds},
                      {"constant_bytes", asJson(costs.constantBytes)},
                      {"costs_are_exact", costs.isExact}};
}

void printSignature(FuncOp function) {
  auto list = [](StringRef side, ArrayRef<nn::Port> ports) {
    for (const auto &[name, type] : ports)
      llvm::outs() << "  " << side << quote(name) << ": "
                   << (nn::findDType(type) ? cat(nn::specOf(type)) : "unknown") << "\n";
  };
  llvm::outs() << "signature " << quote(function.getName()) << "\n";
  list("input  ", nn::inputsOf(function));
  list("output ", nn::outputsOf(function));

  const nn::Costs costs = nn::costsOf(function);
  llvm::outs() << "  " << counted(costs.multiplyAdds, "multiply-add") << ", peak memory "
               << byteSize(costs.peakBytes)
               << (costs.isExact ? ""
                                 : " (with dynamic sizes of 1, and one iteration of each loop)")
               << "\n";
  std::vector<std::pair<int64_t, std::string>> largestFirst;
  for (const auto &[kind, bytes] : costs.constantBytes)
    largestFirst.emplace_back(-bytes, kind);
  llvm::sort(largestFirst);
  for (auto [i, entry] : llvm::enumerate(largestFirst))
    llvm::outs() << (i == 0 ? "  constants: " : ", ") << byteSize(-entry.first) << " for "
                 << entry.second << (i + 1 == largestFirst.size() ? "\n" : "");
}

class Inspect : public Verb {
public:
  Inspect() : Verb("inspect", "Show a model's signatures and operators") {
    flags = {modelFlag(path)};
    llvm::append_range(flags, flagsOf(selection));
  }

  void run(bool printsJson) override {
    Workspace workspace;
    const LoadedModel model = loadModel(workspace, path, selection);
    const Counts operators = model.operators.empty() ? countOps(*model.module) : model.operators;
    std::vector<std::string> unsupported;
    for (const nn::Blocker &blocker : nn::opaqueBlockers(*model.module))
      unsupported.push_back(cat(blocker.cause, ", in ", quote(blocker.layer)));
    // Weights count as constants, and not as tensors that take up the peak.
    nn::freezeVariables(*model.module);
    if (model.operators.empty() && unsupported.empty())
      nn::rewrite(*model.module, {});
    if (printsJson) {
      json::Object signatures;
      for (FuncOp function : nn::signaturesOf(*model.module))
        signatures[asText(function.getName())] = signatureAsJson(function);
      return print(json::Object{{"format", model.format},
                                {"bytes", model.bytes},
                                {"signatures", std::move(signatures)},
                                {"operators", asJson(operators)},
                                {"unsupported", asJson(unsupported)}});
    }
    llvm::outs() << model.format << ", " << byteSize(model.bytes) << "\n";
    llvm::for_each(nn::signaturesOf(*model.module), printSignature);
    llvm::outs() << summarize(operators, operators.size()) << "\n";
    for (const std::string &line : unsupported)
      llvm::outs() << "unsupported: " << line << "\n";
  }

private:
  std::string path;
  nn::Selection selection;
};

} // namespace

std::unique_ptr<Verb> inspectVerb() { return std::make_unique<Inspect>(); }

} // namespace lathe::cli
