#include "lathe/Commands.h"

#include "Driver/Data.h"
#include "NN/Execute/Executor.h"
#include "Tensor/Numpy.h"
#include "lathe/Printing.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"

#include <list>

namespace lathe::cli {
namespace {

json::Object verdictAsJson(const Verification &verification) {
  json::Object object{{"verified", verification.verified}, {"runs", verification.runs}};
  if (verification.verified)
    object["max_error"] = verification.maxError;
  else
    object["not_verified_because"] = asText(verification.reason);
  return object;
}

std::string verdictOf(const Verification &verification) {
  if (!verification.verified)
    return "not verified: " + verification.reason;
  return cat("verified on ", counted(verification.runs, "run"), ": largest error ",
             brief(verification.maxError));
}

/// A model that can run: all its ops are understood.
LoadedModel loadRunnable(Workspace &workspace, const std::string &path,
                         const nn::Selection &selection) {
  LoadedModel model = loadModel(workspace, path, selection);
  within(quote(path), [&] { nn::refuseIfBlocked(nn::opaqueBlockers(*model.module)); });
  return model;
}

} // namespace

void convertModel(const Arguments &arguments) {
  const auto start = std::chrono::steady_clock::now();
  ConvertOptions job = arguments.job;
  const ConvertReport report = [&] {
    if (!llvm::errs().is_displayed())
      return convert(job);
    constexpr const char *kClearLine = "\r\x1b[K";
    job.progress = [](StringRef stage) { llvm::errs() << kClearLine << stage << "..."; };
    const llvm::scope_exit clear([] { llvm::errs() << kClearLine; });
    return convert(job);
  }();
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  for (const std::string &warning : report.warnings)
    llvm::errs() << "warning: " << warning << "\n";
  if (!arguments.json) {
    llvm::outs() << "wrote " << quote(job.output) << ": " << byteSize(report.outputBytes)
                 << ", from a " << report.sourceFormat << " of " << byteSize(report.sourceBytes)
                 << ", in " << brief(seconds) << " s\n"
                 << summarize(report.operators, 6) << "\n"
                 << verdictOf(report.verification) << "\n";
    return;
  }
  json::Object object = verdictAsJson(report.verification);
  object["output"] = asText(job.output);
  object["bytes"] = report.outputBytes;
  object["source_format"] = report.sourceFormat;
  object["source_bytes"] = report.sourceBytes;
  object["signatures"] = asJson(report.signatures);
  object["operators"] = asJson(report.operators);
  object["warnings"] = asJson(report.warnings);
  object["seconds"] = seconds;
  print(std::move(object));
}

void runModel(const Arguments &arguments) {
  const std::vector<std::string> &dataFiles = arguments.job.verification.dataFiles;
  if (!dataFiles.empty() && dataFiles.size() != arguments.results.size())
    throw Error("give one -o for each --data", Error::Kind::Usage);
  Workspace workspace;
  const LoadedModel model = loadRunnable(workspace, arguments.job.model, arguments.job.selection);
  const FuncOp function = soleSignature(*model.module);
  nn::Executor executor(*model.module, {.keepsWeights = arguments.results.size() > 1});
  // Nothing is replaced until every run has succeeded.
  std::list<AtomicFile> files;
  for (auto [i, path] : llvm::enumerate(arguments.results)) {
    const NamedTensors arrays = dataFiles.empty() ? NamedTensors() : readArrays(dataFiles[i]);
    const Tensors inputs = within(dataFiles.empty() ? "no --data was given" : quote(dataFiles[i]),
                                  [&] { return bindInputs(function, arrays); });
    NamedTensors outputs;
    for (auto [port, tensor] : llvm::zip(nn::outputsOf(function), executor.run(function, inputs)))
      outputs.push_back({port.name, tensor});
    writeArrays(files.emplace_back(path), outputs);
  }
  for (AtomicFile &file : files)
    file.commit();
  if (arguments.json)
    return print(json::Object{{"outputs", asJson(nn::outputsOf(function))},
                              {"files", asJson(arguments.results)}});
  llvm::outs() << "wrote " << quoteAll(nn::namesOf(nn::outputsOf(function))) << " to "
               << quoteAll(arguments.results) << "\n";
}

void verifyModels(const Arguments &arguments) {
  Workspace workspace;
  const LoadedModel reference =
      loadRunnable(workspace, arguments.job.model, arguments.job.selection);
  const LoadedModel other = loadRunnable(workspace, arguments.other, {});
  const Verification verification =
      verify(*reference.module, *other.module, arguments.job.verification);
  // Comparing is this verb's whole job, so not having compared is no success.
  LATHE_REQUIRE(verification.verified, verdictOf(verification));
  if (arguments.json)
    return print(verdictAsJson(verification));
  llvm::outs() << verdictOf(verification) << "\n";
}

} // namespace lathe::cli
