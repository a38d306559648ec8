#include "Pipeline/Convert.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"
#include "Import/TensorFlow/Operators.h"
#include "Pipeline/Mlir.h"
#include "Pipeline/Overwrite.h"
#include "Quantize/Prepare.h"
#include "Report/Report.h"
#include "Support/Flags.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/StableHLO/StableHLO.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/FuseQDQ.h"
#include "Transforms/Passes.h"
#include "Transforms/Pipelining.h"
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
  /// What the GPU delegate leaves to the CPU.
  std::vector<nn::Blocker> fallbacks;
};

Format formatFor(const ConvertOptions &options) {
  if (!options.format && options.output.ends_with(".mlir"))
    misuse("say with --to what kind of .mlir file to write");
  const Format format =
      options.format.value_or(stableHloFormOf(options.output) ? Format::StableHlo : Format::TFLite);
  if ((options.stableHlo.form || options.stableHlo.types) && format != Format::StableHlo)
    misuse("--stablehlo-form and --quantized-types are for --to stablehlo");
  if ((options.fuseRnn || !options.countsOnXnnpack) && format != Format::TFLite)
    misuse(cat(options.fuseRnn ? "--fuse-rnn" : "--no-xnnpack", " applies only to .tflite output"));
  // The GPU delegate and the sparse kernels need the weights of a product in its second operand.
  if (options.putsWeightsFirst && (format != Format::TFLite || !options.countsOnXnnpack ||
                                   options.platform != tfl::Platform::LiteRt || options.sparsify))
    misuse("--weights-first is for a .tflite that XNNPACK runs, so it goes with none of --to, "
           "--target, --no-xnnpack and --sparsify");
  if (const StringRef runner = options.verification.runner;
      format != Format::TFLite && !runner.empty() && runner != kInterpreter && runner != kSession)
    misuse("LiteRT runs only .tflite files; give --verify-with builtin");
  if (options.sparsify && (format != Format::TFLite || options.platform == tfl::Platform::Micro))
    misuse("--sparsify applies only to .tflite output, and not to --target micro");
  if (format == Format::StableHlo &&
      (options.platform != tfl::Platform::LiteRt || options.fallback != tfl::Fallback::Refuse))
    misuse("--target, --allow-custom-ops and --allow-flex are for .tflite output");
  return format;
}

/// Micro has no dynamic sizes, and runs one sample at a time.
LoadedModel loadSource(Workspace &workspace, const ConvertOptions &options) {
  LoadedModel source = loadDerived(workspace, options.model, options.selection, options.derivation);
  nn::Selection pinned = options.selection;
  for (const FuncOp function : nn::signaturesOf(*source.module)) {
    for (const auto &[name, type] : nn::inputsOf(function)) {
      Shape shape = nn::findDType(type) ? nn::specOf(type).shape.value_or(Shape()) : Shape();
      if (options.platform != tfl::Platform::Micro || shape.size() < 2 || shape[0] != kDynamic)
        continue;
      shape[0] = 1;
      // Signatures may disagree on an input of one name.
      if (pinned.inputShapes.try_emplace(name, shape).first->second != shape)
        return source;
    }
  }
  if (pinned.inputShapes == options.selection.inputShapes)
    return source;
  return loadDerived(workspace, options.model, pinned, options.derivation);
}

void optimize(ModuleOp module, StringRef sourceFormat, bool forIntegers,
              const ConvertOptions &options) {
  notify(options.progress, "optimizing");
  nn::sequencePipelines(module);
  nn::freezeVariables(module);
  // A .tflite file has said which of its ops are quantized.
  if (sourceFormat != "TFLite")
    nn::fuseQDQ(module);
  quant::adoptTrainedRanges(module, forIntegers);
  nn::lowerLists(module);
  nn::lowerTables(module);
  nn::runOptimizer(module, forIntegers);
  notify(options.hooks.afterOptimize, module);
}

Written write(mlir::OwningOpRef<ModuleOp> module, const ConvertOptions &options, Format format,
              const AtomicFile &file) {
  if (format == Format::Mlir) {
    nn::refuseIfBlocked(nn::opaqueBlockers(*module));
    writeMlirText(*module, file);
    return {countOps(*module)};
  }
  if (format == Format::StableHlo) {
    notify(options.progress, "writing");
    return {writeStableHlo(*module, options.stableHlo, options.output, file)};
  }
  if (options.fuseRnn)
    tfl::fuseRnns(*module);
  if (options.putsWeightsFirst)
    nn::putWeightsFirst(*module);
  tfl::restoreWholeOps(*module);
  tfl::keepUnknownOps(*module, options.fallback);
  nn::legalize(*module, tfl::targetFor(options.platform));
  nn::schedule(*module);
  tfl::exportModule(*module);
  if (options.sparsify && tfl::sparsify(*module) == 0)
    mlir::emitWarning(mlir::UnknownLoc::get(module->getContext()),
                      "--sparsify found no weights with enough zeros to gain from it");
  Written written{.fallbacks = tfl::operatorsOutside(options.platform, *module)};
  if (options.platform == tfl::Platform::Micro)
    nn::refuseIfBlocked(written.fallbacks);
  notify(options.hooks.afterExport, *module);
  notify(options.progress, "writing");
  tfl::writeFile(*module, file);
  notify(options.hooks.afterWrite, file);
  written.operators = tfl::countOperators(mapFile(file.draftPath()));
  return written;
}

void checkQuantization(const quant::Recipe &recipe, const ConvertOptions &options) {
  using quant::Mode;
  if (options.fuseRnn)
    misuse("--fuse-rnn writes a float operator, so it does not go with quantization");
  if (options.platform == tfl::Platform::Micro &&
      llvm::any_of(std::array{Mode::Fp16, Mode::WeightInt8, Mode::WeightInt4, Mode::Dynamic},
                   [&](Mode mode) { return recipe.uses(mode); }))
    misuse(
        "TensorFlow Lite Micro takes only --quantize int8, int16x8, or auto with --integer-only");
}

/// Where the recipe goes; empty if nowhere.
std::string recipePathOf(const ConvertOptions &options) {
  const QuantizeOptions &quantization = options.quantization;
  return quantization.recipeToWrite.empty() && quantization.searches
             ? options.output + ".recipe.json"
             : quantization.recipeToWrite;
}

void protectFiles(const ConvertOptions &options) {
  const QuantizeOptions &quantization = options.quantization;
  refuseToShare({options.output, options.reportFile, recipePathOf(options)});
  auto inputs = llvm::to_vector_of<std::string>(llvm::concat<const std::string>(
      options.verification.dataFiles, quantization.calibration.paths, quantization.evalPaths,
      options.selection.opLibraries));
  inputs.push_back(options.verification.runner.find('/') == std::string::npos
                       ? ""
                       : options.verification.runner);
  // A recipe may be written back to where it was read.
  refuseToOverwrite(recipePathOf(options), options.model, inputs);
  inputs.push_back(quantization.recipeFile);
  for (const std::string &output : {options.output, options.reportFile})
    refuseToOverwrite(output, options.model, inputs);
}

/// Throws if the conversion gave up something that the options do not allow.
void checkWarnings(const Workspace &workspace, const ConvertOptions &options) {
  LATHE_REQUIRE(options.allowsPrecisionLoss || workspace.narrowings.empty(),
                "the target has no exact form of this; --allow-precision-loss accepts it:\n  ",
                llvm::join(workspace.narrowings, "\n  "));
  LATHE_REQUIRE(!options.strict || workspace.warnings.empty(), "--strict does not allow this:\n  ",
                llvm::join(workspace.warnings, "\n  "));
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
                      ? hlo::importFile(context, written, {})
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

ConvertReport convert(const ConvertOptions &options,
                      function_ref<void(const ConvertReport &)> announce) {
  const Format format = formatFor(options);
  const std::optional<quant::Recipe> recipe = recipeOf(options.quantization);
  if (recipe)
    checkQuantization(*recipe, options);
  protectFiles(options);
  Workspace workspace;
  notify(options.progress, "reading");
  const LoadedModel source = loadSource(workspace, options);
  AtomicFile file(options.output);
  std::optional<AtomicFile> reportFile;
  if (!options.reportFile.empty())
    reportFile.emplace(options.reportFile);
  std::optional<AtomicFile> recipeFile;
  if (!recipePathOf(options).empty())
    recipeFile.emplace(recipePathOf(options));
  mlir::OwningOpRef<ModuleOp> module = source.module.get().clone();
  within(quote(options.model), [&] {
    optimize(*module, source.format, recipe && recipe->hasIntegerActivations(), options);
  });

  // A lossy file is held to the quantized graph, and that graph is measured against the source.
  std::optional<QuantizedModel> lossy;
  VerifyOptions verification = options.verification;
  verification.mayRoundDifferently =
      format == Format::StableHlo || (!recipe && source.format != "TFLite");
  if (recipe) {
    lossy = quantizeModel(*source.module, *module,
                          {options.quantization, *recipe, tfl::targetFor(options.platform),
                           options.platform != tfl::Platform::Micro,
                           options.verify ? &options.verification : nullptr, options.progress});
    module = lossy->module->clone();
    verification.dataFiles.clear();
    verification.inputs = lossy->inputs;
  }
  const Written made =
      within(quote(options.model), [&] { return write(std::move(module), options, format, file); });
  if (!source.uncheckedLayers.empty())
    workspace.warnings.push_back(cat("the file cannot raise errors, so it also takes the inputs "
                                     "that these assertions refuse: ",
                                     quoteAll(source.uncheckedLayers, 3)));
  checkWarnings(workspace, options);

  const Bytes written = mapFile(file.draftPath());
  ConvertReport report{source.format, source.bytes, written.view.size(),
                       nn::signatureKeysOf(*source.module)};
  report.model = options.model;
  report.output = options.output;
  llvm::append_range(report.dataPaths,
                     llvm::concat<const std::string>(options.quantization.calibration.paths,
                                                     options.quantization.evalPaths,
                                                     options.verification.dataFiles));
  report.verification.reason = "--no-verify was given";
  if (options.verify) {
    notify(options.progress, "verifying");
    const auto graph = readBack(&workspace.context, written, format);
    report.verification =
        verify(lossy ? *lossy->module : *source.module,
               {*graph, format == Format::TFLite ? written : Bytes(),
                options.platform != tfl::Platform::Micro, options.countsOnXnnpack},
               verification, lossy ? Bytes() : source.tflite);
    if (!report.verification.verified)
      workspace.warnings.push_back("not verified: " + report.verification.reason);
    checkWarnings(workspace, options);
  }
  if (lossy)
    report.quantization = std::move(lossy->report);
  report.operators = made.operators;
  report.warnings = workspace.warnings;
  llvm::append_range(report.warnings, describeFallbacks(made.fallbacks));
  if (recipeFile) {
    recipeFile->writeAt(0, quant::toJson(report.quantization->recipe));
    report.quantization->recipeFile = recipePathOf(options);
  }
  if (reportFile) {
    const auto graph = format == Format::TFLite ? tfl::readFile(&workspace.context, written)
                                                : readBack(&workspace.context, written, format);
    reportFile->writeAt(0, htmlReport(report, *graph));
  }
  SmallVector<AtomicFile *> files{&file};
  for (std::optional<AtomicFile> *other : {&reportFile, &recipeFile})
    if (*other)
      files.push_back(&**other);
  AtomicFile::commitAll(files, [&] { notify(announce, report); });
  return report;
}

void calibrate(const ConvertOptions &options,
               function_ref<void(const CalibrateReport &)> announce) {
  if (options.quantization.calibration.paths.empty())
    misuse("give the data, or the statistics to merge, with --calibration");
  protectFiles(options);
  Workspace workspace;
  const LoadedModel source = loadSource(workspace, options);
  AtomicFile file(options.output);
  const mlir::OwningOpRef<ModuleOp> module = source.module.get().clone();
  optimize(*module, source.format, true, options);
  const auto [text, samples] =
      gatherStatistics(*source.module, *module, options.quantization.calibration,
                       tfl::targetFor(options.platform), options.progress);
  file.writeAt(0, text);
  AtomicFile::commitAll(&file, [&] { announce({samples, workspace.warnings}); });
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
