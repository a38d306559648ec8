#include "lathe/Printing.h"
#include "lathe/Verb.h"

namespace lathe::cli {
namespace {

class Convert : public Verb {
public:
  explicit Convert(const ConvertHooks &hooks)
      : Verb("convert", "Convert a model, and verify the result by running it") {
    job.hooks = hooks;
    flags = {
        modelFlag(job.model.path),
        required(textFlag("--output", "FILE",
                          "The file to write; a .cc gives C++ for a microcontroller", job.output))};
    llvm::append_range(flags, flagsOf(job));
  }

  void run(bool printsJson) override { convertAndPrint(job, printsJson); }

private:
  ConvertOptions job;
};

} // namespace

void Verb::convertAndPrint(const ConvertOptions &job, bool printsJson,
                           const json::Object &more) const {
  const auto start = std::chrono::steady_clock::now();
  showingProgress(job, convert, [&](const ConvertReport &report) {
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    printWarnings(condense(report.warnings));
    if (!printsJson) {
      llvm::outs() << "wrote " << quote(job.output) << ": " << byteSize(report.outputBytes)
                   << ", from " << byteSize(report.sourceBytes) << " (" << report.sourceFormat
                   << "), in " << brief(seconds) << " s\n"
                   << summarize(report.operators, 6) << "\n"
                   << (report.delegation ? summarize(*report.delegation) : "")
                   << summarize(report.requirements)
                   << (report.quantization ? summarize(*report.quantization) : "")
                   << (report.quantization && report.verification.verified
                           ? "the file matches the quantized graph; "
                           : "")
                   << verdictOf(report.verification) << "\n";
      return;
    }
    json::Object object = reportAsJson(report, seconds);
    for (const auto &[key, value] : more)
      object[key] = value;
    print(std::move(object));
  });
}

std::unique_ptr<Verb> convertVerb(const ConvertHooks &hooks) {
  return std::make_unique<Convert>(hooks);
}

} // namespace lathe::cli
