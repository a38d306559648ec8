#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

class Calibrate : public Verb {
public:
  Calibrate() : Verb("calibrate", "Gather the statistics that quantization needs, or merge them") {
    flags = {modelFlag(job.model.path),
             required(textFlag("--output", "FILE", "The JSON file to write", job.output))};
    llvm::append_range(flags, flagsOf(job.quantization.calibration));
    flags.push_back(formatFlag(job));
    for (const char *name : {"--target", "--max-unroll"})
      flags.push_back(findFlag(job.targets[0]->flags(), name));
    llvm::append_range(flags, flagsOf(job.selection));
  }

  void run(bool printsJson) override {
    showingProgress(job, calibrate, [&](const CalibrateReport &report) {
      printWarnings(report.warnings);
      if (printsJson)
        return print(json::Object{{"output", asText(job.output)},
                                  {"samples", report.samples},
                                  {"warnings", asJson(report.warnings)}});
      llvm::outs() << "wrote " << quote(job.output) << ": the statistics of "
                   << counted(report.samples, "sample") << "\n";
    });
  }

private:
  ConvertOptions job;
};

} // namespace

std::unique_ptr<Verb> calibrateVerb() { return std::make_unique<Calibrate>(); }

} // namespace lathe::cli
