#include "Pipeline/CheckGradients.h"
#include "Tensor/Numpy.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

class Grad : public Verb {
public:
  Grad() : Verb("grad", "Add gradients to a model's outputs, or check them") {
    job.derivation.differentiates = true;
    flags = {modelFlag(job.model.path),
             textFlag("--output", "FILE", "The file to write", job.output),
             switchFlag("--check", "Hold the gradients against central differences",
                        [this] { checks = true; })};
    llvm::append_range(flags, gradientFlags(job.derivation));
    llvm::append_range(flags, writingFlags(job));
  }

  void run(bool printsJson) override {
    if (job.output.empty() && !checks)
      misuse("give -o, --check or both");
    json::Object checked;
    if (checks) {
      const autodiff::WorstEntry worst = check();
      if (!worst.passed())
        throw Error("the gradient check failed: " + describe(worst), Error::Kind::Mismatch);
      checked["check"] = json::Object{{"compared", worst.compared},
                                      {"total", worst.total},
                                      {"output", asText(worst.output)},
                                      {"input", asText(worst.input)},
                                      {"row", worst.row},
                                      {"column", worst.column},
                                      {"analytic", worst.analytic},
                                      {"numeric", worst.numeric}};
      if (!printsJson)
        llvm::outs() << "checked " << worst.compared << " of the Jacobian's " << worst.total
                     << " entries; at the worst, " << describe(worst) << "\n";
    }
    if (!job.output.empty())
      convertAndPrint(job, printsJson, checked);
    else if (printsJson)
      print(std::move(checked));
  }

private:
  [[nodiscard]] autodiff::WorstEntry check() const {
    return checkGradients(job.model, job.selection, job.derivation, {},
                          job.verification.data.paths);
  }

  ConvertOptions job;
  bool checks = false;
};

} // namespace

std::unique_ptr<Verb> gradVerb() { return std::make_unique<Grad>(); }

} // namespace lathe::cli
