#include "Driver/Convert.h"

#include "Driver/Flags.h"
#include "Driver/Mlir.h"
#include "NN/IR/Constants.h"
#include "NN/IR/Module.h"
#include "NN/Import/Importer.h"
#include "NN/Transforms/ControlFlow.h"
#include "NN/Transforms/Costs.h"
#include "NN/Transforms/Passes.h"
#include "NN/Transforms/Pipelining.h"
#include "StableHLO/StableHLO.h"
#include "TFLite/TFLite.h"
#include "TensorFlow/Operators.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe {
namespace {

template <typename Hook, typename Argument>
void notify(const Hook &hook, Argument &&argument) {
  if (hook)
    hook(std::forward<Argument>(argument));
}

struct Written {
  /// How often each operator occurs in the file.
  std::map<std::string, int64_t> operators;
  /// The custom and Flex operators that stand for ops of unknown meaning.
  std::vector<std::string> unknownOps;
  /// What the GPU delegate leaves to the CPU.
  std::vector<nn::Blocker> fallbacks;
};

Format formatFor(const ConvertOptions &options) {
  if (!options.format && options.output.ends_with(".mlir"))
    misuse("say with --to what kind of .mlir file to write");
  const Format format = options.format.value_or(Format::TFLite);
  if (options.fuseRnn && format != Format::TFLite)
    misuse("--fuse-rnn applies only to .tflite output");
  if (format == Format::StableHlo &&
      (options.platform != tfl::Platform::LiteRt || options.fallback != tfl::Fallback::Refuse))
    misuse("--target, --allow-custom-ops and --allow-flex are for .tflite output");
  return format;
}

Written write(ModuleOp reference, const ConvertOptions &options, Format format,
              const AtomicFile &file) {
  const mlir::OwningOpRef<ModuleOp> module = reference.clone();
  notify(options.progress, "optimizing");
  nn::sequencePipelines(*module);
  nn::freezeVariables(*module);
  nn::lowerLists(*module);
  nn::lowerTables(*module);
  nn::simplifySizes(*module);
  nn::simplify(*module);
  nn::optimizeLoops(*module);
  nn::recognize(*module);
  nn::optimize(*module);
  notify(options.hooks.afterOptimize, *module);
  if (format == Format::Mlir) {
    nn::refuseIfBlocked(nn::opaqueBlockers(*module));
    writeMlirText(*module, file);
    return {countOps(*module)};
  }
  if (format == Format::StableHlo) {
    hlo::legalize(*module);
    notify(options.progress, "writing");
    return {hlo::writeText(*module, file)};
  }
  if (options.fuseRnn)
    tfl::fuseRnns(*module);
  tfl::restoreWholeOps(*module);
  Written written{.unknownOps = tfl::keepUnknownOps(*module, options.fallback)};
  nn::legalize(*module, tfl::targetFor(options.platform));
  nn::schedule(*module);
  tfl::exportModule(*module);
  written.fallbacks = tfl::operatorsOutside(options.platform, *module);
  if (options.platform == tfl::Platform::Micro)
    nn::refuseIfBlocked(written.fallbacks);
  notify(options.hooks.afterExport, *module);
  notify(options.progress, "writing");
  tfl::writeFile(*module, file);
  notify(options.hooks.afterWrite, file);
  written.operators = tfl::countOperators(mapFile(file.draftPath()));
  return written;
}

/// One line for each cause, with its layers.
std::vector<std::string> describeFallbacks(ArrayRef<nn::Blocker> fallbacks) {
  std::map<std::string, std::vector<std::string>> layersByCause;
  for (const nn::Blocker &fallback : fallbacks)
    layersByCause[fallback.cause].push_back(fallback.layer);
  std::vector<std::string> lines;
  for (const auto &[cause, layers] : layersByCause)
    lines.push_back(cat(cause, "; ", counted(layers.size(), "operator"),
                        " will run on the CPU, in ", quoteAll(layers, 3)));
  return lines;
}

mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context, const Bytes &written, Format format) {
  try {
    if (format == Format::Mlir)
      return importMlirText(context, written.view, {});
    auto module = format == Format::StableHlo
                      ? hlo::importText(context, written.view, {})
                      : nn::importModule(*tfl::readFile(context, written), tfl::findLowering, {});
    if (const auto blockers = nn::opaqueBlockers(*module); !blockers.empty())
      fail(blockers[0].cause, "\n  the first layer that differs is ",
           quote(tfl::layerOfTensor(blockers[0].layer)));
    return module;
  } catch (const Error &error) {
    throw Error(cat("verification failed: the written file is not valid: ", error.what()),
                Error::Kind::Mismatch);
  }
}

template <nn::FindLowering Find>
void importInPlace(ModuleOp module) {
  mlir::OwningOpRef<ModuleOp> imported = nn::importModule(module, Find, {});
  module.getBodyRegion().takeBody(imported->getBodyRegion());
}

} // namespace

ConvertReport convert(const ConvertOptions &options) {
  const Format format = formatFor(options);
  Workspace workspace;
  notify(options.progress, "reading");
  const LoadedModel source =
      loadDerived(workspace, options.model, options.selection, options.derivation);
  AtomicFile file(options.output);
  const Written made = write(*source.module, options, format, file);
  LATHE_REQUIRE(!options.strict || workspace.warnings.empty(), "--strict does not allow this:\n  ",
                llvm::join(workspace.warnings, "\n  "));

  const Bytes written = mapFile(file.draftPath());
  ConvertReport report{source.format, source.bytes, written.view.size(),
                       nn::signatureKeysOf(*source.module)};
  report.verification.reason = "--no-verify was given";
  if (options.verify && !made.unknownOps.empty()) {
    readBack(&workspace.context, written, format);
    report.verification.reason =
        cat("the file is well formed, but its results were not checked, since lathe cannot run ",
            quoteAll(made.unknownOps));
  } else if (options.verify) {
    notify(options.progress, "verifying");
    report.verification = verify(*source.module, *readBack(&workspace.context, written, format),
                                 options.verification);
  }
  report.operators = made.operators;
  report.warnings = workspace.warnings;
  llvm::append_range(report.warnings, describeFallbacks(made.fallbacks));
  file.commit();
  return report;
}

std::map<std::string, int64_t> countOps(ModuleOp module) {
  std::map<std::string, int64_t> counts;
  for (FuncOp function : nn::signaturesOf(module))
    function.getBody().walk([&](Operation *op) {
      if (!nn::isConstant(op) && !op->hasTrait<mlir::OpTrait::IsTerminator>())
        ++counts[nn::describe(op)];
    });
  return counts;
}

void registerPasses() {
  nn::registerSteps();
  nn::registerStep("nn-pipeline-embeddings", "Overlap a loop's lookups, dense work and updates",
                   nn::pipelineEmbeddings);
  nn::registerStep("nn-sequence-pipelines", "Spell pipelines as plain loops",
                   nn::sequencePipelines);
  nn::registerStep("tf-to-nn", "Inline calls and lower the tf dialect",
                   importInPlace<tf::findLowering>);
  nn::registerStep("tfl-to-nn", "Inline calls and lower the tfl dialect",
                   importInPlace<tfl::findLowering>);
  nn::registerStep("nn-legalize-litert", "Rewrite what LiteRT's builtins do not take",
                   [](ModuleOp module) {
                     tfl::restoreWholeOps(module);
                     nn::legalize(module, tfl::liteRtTarget());
                   });
  nn::registerStep("nn-to-tfl", "Spell a legal module in the tfl dialect", tfl::exportModule);
}

} // namespace lathe
