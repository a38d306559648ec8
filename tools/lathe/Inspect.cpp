#include "Pipeline/Inspect.h"
#include "Dialect/NN/Analysis/Costs.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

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
    const Inspection inspection(path, selection);
    if (printsJson)
      return print(inspection.asObject());
    const LoadedModel &model = inspection.model;
    llvm::outs() << model.format << ", " << byteSize(model.bytes) << "\n";
    for (const auto &[name, bytes] : model.parts)
      llvm::outs() << "part " << quote(name) << ", " << byteSize(bytes) << "\n";
    llvm::for_each(nn::signaturesOf(*model.module), printSignature);
    llvm::outs() << summarize(inspection.operators, inspection.operators.size()) << "\n"
                 << summarize(inspection.requirements);
    for (const std::string &line : inspection.unsupported)
      llvm::outs() << "unsupported: " << line << "\n";
  }

private:
  std::string path;
  nn::Selection selection;
};

} // namespace

std::unique_ptr<Verb> inspectVerb() { return std::make_unique<Inspect>(); }

} // namespace lathe::cli
