#include "lathe/Commands.h"

#include "Driver/Data.h"
#include "NN/Execute/Executor.h"
#include "NN/IR/Constants.h"
#include "Tensor/Numpy.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <list>

namespace lathe::cli {
namespace {

namespace json = llvm::json;
using Counts = std::map<std::string, int64_t>;

/// Names from a model may be any bytes.
std::string asText(StringRef name) { return json::isUTF8(name) ? name.str() : json::fixUTF8(name); }

json::Array asJson(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, asText));
}

json::Object asJson(const Counts &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object[asText(name)] = count;
  return object;
}

json::Object asJson(const Verification &verification) {
  json::Object object{{"verified", verification.verified}, {"runs", verification.runs}};
  if (verification.verified)
    object["max_error"] = verification.maxError;
  else
    object["not_verified_because"] = asText(verification.reason);
  return object;
}

json::Array asJson(ArrayRef<nn::Port> ports) {
  json::Array array;
  for (const auto &[name, type] : ports) {
    json::Object port{{"name", asText(name)}, {"dtype", nullptr}, {"shape", nullptr}};
    if (nn::findDType(type))
      port["dtype"] = nameOf(nn::dtypeOf(type));
    if (auto ranked = dyn_cast<mlir::RankedTensorType>(type))
      port["shape"] = json::Array(llvm::map_range(ranked.getShape(), [](int64_t size) {
        return size == kDynamic ? json::Value(nullptr) : json::Value(size);
      }));
    array.push_back(std::move(port));
  }
  return array;
}

void print(json::Object object) { llvm::outs() << json::Value(std::move(object)) << "\n"; }

/// "64 operators: 35 CONV_2D, 17 DEPTHWISE_CONV_2D, ...", with at most `limit` kinds.
std::string summarize(const Counts &counts, size_t limit) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  int64_t total = 0;
  std::string kinds;
  for (auto [i, entry] : llvm::enumerate(sorted)) {
    total += entry.second;
    if (i <= limit)
      kinds += i == limit ? ", ..." : cat(i == 0 ? ": " : ", ", entry.second, " ", entry.first);
  }
  return counted(total, "operator") + kinds;
}

std::string summarize(const Verification &verification) {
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

Counts countOps(ModuleOp module) {
  Counts counts;
  for (FuncOp function : nn::signaturesOf(module))
    function.getBody().walk([&](Operation *op) {
      if (!nn::isConstant(op) && !op->hasTrait<mlir::OpTrait::IsTerminator>())
        ++counts[nn::describe(op)];
    });
  return counts;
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
                 << summarize(report.verification) << "\n";
    return;
  }
  json::Object object = asJson(report.verification);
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
  LATHE_REQUIRE(verification.verified, summarize(verification));
  if (arguments.json)
    return print(asJson(verification));
  llvm::outs() << summarize(verification) << "\n";
}

void inspectModel(const Arguments &arguments) {
  Workspace workspace;
  const LoadedModel model = loadModel(workspace, arguments.job.model, arguments.job.selection);
  const Counts operators = model.operators.empty() ? countOps(*model.module) : model.operators;
  std::vector<std::string> unsupported;
  for (const nn::Blocker &blocker : nn::opaqueBlockers(*model.module))
    unsupported.push_back(cat(blocker.cause, ", in ", quote(blocker.layer)));
  if (arguments.json) {
    json::Object signatures;
    for (FuncOp function : nn::signaturesOf(*model.module))
      signatures[asText(function.getName())] = json::Object{
          {"inputs", asJson(nn::inputsOf(function))}, {"outputs", asJson(nn::outputsOf(function))}};
    return print(json::Object{{"format", model.format},
                              {"bytes", model.bytes},
                              {"signatures", std::move(signatures)},
                              {"operators", asJson(operators)},
                              {"unsupported", asJson(unsupported)}});
  }
  llvm::outs() << model.format << ", " << byteSize(model.bytes) << "\n";
  auto list = [](StringRef side, ArrayRef<nn::Port> ports) {
    for (const auto &[name, type] : ports)
      llvm::outs() << "  " << side << quote(name) << ": "
                   << (nn::findDType(type) ? cat(nn::specOf(type)) : "unknown") << "\n";
  };
  for (FuncOp function : nn::signaturesOf(*model.module)) {
    llvm::outs() << "signature " << quote(function.getName()) << "\n";
    list("input  ", nn::inputsOf(function));
    list("output ", nn::outputsOf(function));
  }
  llvm::outs() << summarize(operators, operators.size()) << "\n";
  for (const std::string &line : unsupported)
    llvm::outs() << "unsupported: " << line << "\n";
}

} // namespace lathe::cli
