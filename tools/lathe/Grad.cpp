#include "Autodiff/Check.h"
#include "Driver/Data.h"
#include "Driver/Verify/Samples.h"
#include "Tensor/Numpy.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"
#include "llvm/Support/Format.h"

namespace lathe::cli {
namespace {

using autodiff::WorstEntry;

std::string describe(const WorstEntry &worst) {
  return cat(quote(worst.output), "[", worst.row, "] by ", quote(worst.input), "[", worst.column,
             "] is ", llvm::format("%.9g", worst.analytic), ", and ",
             llvm::format("%.9g", worst.numeric), " by central differences");
}

class Grad : public Verb {
public:
  Grad() : Verb("grad", "Add gradients to a model's outputs, or check them") {
    flags = {modelFlag(job.model), textFlag("--output", "FILE", "The file to write", job.output),
             switchFlag("--check", "Hold the gradients against central differences",
                        [this] { checks = true; })};
    llvm::append_range(flags, gradientFlags(job.derivation));
    const Flags training = trainingFlags(job.derivation);
    for (Flag &flag : flagsOf(job))
      if (llvm::none_of(training, [&](const Flag &other) { return other.name == flag.name; }))
        flags.push_back(std::move(flag));
  }

  void run(bool printsJson) override {
    if (job.output.empty() && !checks)
      misuse("give -o, --check or both");
    if (job.derivation.of.empty() || job.derivation.wrt.empty())
      misuse("--of and --wrt must each name something");
    json::Object checked;
    if (checks) {
      const WorstEntry worst = check();
      checked["check"] = json::Object{{"compared", worst.compared},
                                      {"total", worst.total},
                                      {"output", asText(worst.output)},
                                      {"input", asText(worst.input)},
                                      {"row", worst.row},
                                      {"column", worst.column},
                                      {"analytic", worst.analytic},
                                      {"numeric", worst.numeric},
                                      {"error", worst.error}};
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
  /// Throws unless every entry agrees on every set of inputs.
  WorstEntry check() const {
    const Derivation &asked = job.derivation;
    Workspace workspace;
    const LoadedModel model = loadWithWeights(workspace, job.model, job.selection, asked.wrt);
    const FuncOp function = soleSignature(*model.module);
    std::vector<Tensors> points;
    for (const std::string &file : job.verification.dataFiles)
      points.push_back(within(quote(file), [&] { return bindInputs(function, readArrays(file)); }));
    if (points.empty())
      points.push_back(
          within("the model does not run on generated inputs; give real ones with --data", [&] {
            return generateTrials(function, {.loopTimeLimit = std::chrono::seconds(20)})[0].inputs;
          }));
    WorstEntry worst;
    int64_t compared = 0;
    int64_t total = 0;
    for (const Tensors &inputs : points) {
      const WorstEntry found = autodiff::checkGradients(function, asked.of, asked.wrt, inputs);
      if (!found.passed)
        throw Error("the gradient check failed: " + describe(found), Error::Kind::Mismatch);
      compared += found.compared;
      total += found.total;
      if (found.compared > 0 && found.error >= worst.error)
        worst = found;
    }
    LATHE_REQUIRE(compared > 0, "there is nothing to check: the tensors are empty");
    worst.compared = compared;
    worst.total = total;
    return worst;
  }

  ConvertOptions job;
  bool checks = false;
};

} // namespace

std::unique_ptr<Verb> gradVerb() { return std::make_unique<Grad>(); }

} // namespace lathe::cli
