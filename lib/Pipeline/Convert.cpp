#include "Pipeline/Convert.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Import/Language/Language.h"
#include "Pipeline/Locate.h"
#include "Pipeline/Overwrite.h"
#include "Pipeline/Pipeline.h"
#include "Pipeline/Signatures.h"
#include "Pipeline/Texts.h"
#include "Report/Report.h"
#include "Support/Memory.h"
#include "Target/LiteRT/Bundle/Bundle.h"
#include "Target/LiteRT/Bundle/LiteRtLm.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Micro/Firmware.h"
#include "Target/NNText/NNText.h"
#include "Verify/Generation.h"

namespace lathe {
namespace {

template <typename Hook, typename Argument>
void notify(const Hook &hook, Argument &&argument) {
  if (hook)
    hook(std::forward<Argument>(argument));
}

std::string progressBar(double share) {
  constexpr int kWidth = 20;
  const auto filled = static_cast<int>(share * kWidth);
  return cat("[", std::string(filled, '#'), std::string(kWidth - filled, ' '), "] ",
             filled * 100 / kWidth, "%");
}

const Target *findTarget(ArrayRef<std::shared_ptr<Target>> targets, StringRef name) {
  const auto *found =
      llvm::find_if(targets, [&](const auto &target) { return target->name() == name; });
  return found == targets.end() ? nullptr : found->get();
}

const Target &targetFor(const ConvertOptions &options, const std::optional<quant::Recipe> &recipe) {
  if (options.target.empty() && options.output.ends_with(".mlir") &&
      options.passes.stopAfter.empty())
    misuse("say with --to what kind of .mlir file to write");
  const Target *chosen = findTarget(options.targets, options.target);
  for (const auto &target : options.targets)
    chosen = !chosen && target->claims(options.output) ? target.get() : chosen;
  chosen = chosen ? chosen : options.targets[0].get();
  if (options.output.ends_with(tfl::kBundleExtension) && chosen != options.targets[0].get())
    misuse(cat("a ", tfl::kBundleExtension, " file holds a .tflite, so it does not go with --to ",
               chosen->name()));
  for (const auto &target : options.targets) {
    target->adaptTo(options.output);
    target->check({chosen->name(), recipe.has_value(), recipe && recipe->hasHybridLayers()});
  }
  return *chosen;
}

/// With a dynamic batch as 1, if the target needs that.
LoadedModel loadSource(Workspace &workspace, const ConvertOptions &options, const Target &target,
                       bool scoresText = false) {
  nn::Selection pinned = options.selection;
  pinned.scoresText = scoresText;
  LoadedModel source = loadDerived(workspace, options.model, pinned, options.derivation);
  for (const FuncOp function : nn::signaturesOf(*source.module)) {
    for (const auto &[name, type] : nn::inputsOf(function)) {
      Shape shape = nn::findDType(type) ? nn::specOf(type).shape.value_or(Shape()) : Shape();
      if (!target.needsFixedBatch() || shape.size() < 2 || shape[0] != kDynamic)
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

/// Where the recipe goes; empty if nowhere.
std::string recipePathOf(const ConvertOptions &options) {
  const QuantizeOptions &quantization = options.quantization;
  return quantization.recipeToWrite.empty() && quantization.searches
             ? options.output + ".recipe.json"
             : quantization.recipeToWrite;
}

void protectFiles(const ConvertOptions &options) {
  const QuantizeOptions &quantization = options.quantization;
  const std::string header = tfl::headerBeside(options.output);
  refuseToShare({options.output, options.reportFile, recipePathOf(options), header});
  auto inputs = llvm::to_vector_of<std::string>(llvm::concat<const std::string>(
      options.verification.data.paths, quantization.calibration.paths, quantization.eval.paths,
      options.selection.opLibraries));
  inputs.push_back(options.verification.runner.find('/') == std::string::npos
                       ? ""
                       : options.verification.runner);
  // A recipe may be written back to where it was read.
  refuseToOverwrite(recipePathOf(options), options.model.path, inputs);
  inputs.push_back(quantization.recipeFile);
  for (const std::string &output : {options.output, options.reportFile, header})
    refuseToOverwrite(output, options.model.path, inputs);
}

/// Throws if the conversion gave up something that the options do not allow.
void checkWarnings(const Workspace &workspace, const ConvertOptions &options) {
  LATHE_REQUIRE(options.allowsPrecisionLoss || workspace.narrowings.empty(),
                "the target has no exact form of this; --allow-precision-loss accepts it:\n  ",
                llvm::join(workspace.narrowings, "\n  "));
  LATHE_REQUIRE(!options.strict || workspace.warnings.empty(), "--strict does not allow this:\n  ",
                llvm::join(workspace.warnings, "\n  "));
}

mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context, const Bytes &written,
                                     const Target &target) {
  try {
    auto module = target.readBack(context, written);
    if (const auto blockers = nn::opaqueBlockers(*module); !blockers.empty())
      fail(blockers[0].cause, "\n  the first layer that differs is ",
           quote(layerOfTensor(blockers[0].layer)));
    return module;
  } catch (const Error &error) {
    throw Error(cat("verification failed: the written file is not valid: ", error.what()),
                Error::Kind::Mismatch);
  }
}

bool isAllInNn(ModuleOp module) {
  return !module
              .walk([](Operation *op) {
                return isa<ModuleOp>(op) || isa_and_nonnull<nn::NNDialect, mlir::func::FuncDialect>(
                                                op->getDialect())
                           ? mlir::WalkResult::advance()
                           : mlir::WalkResult::interrupt();
              })
              .wasInterrupted();
}

class Conversion {
public:
  explicit Conversion(const ConvertOptions &options)
      : options(options), recipe(recipeOf(options.quantization)),
        target(targetFor(options, recipe)), text(nnTextTarget(target)),
        format(options.passes.stopAfter.empty() ? target : *text) {}

  ConvertReport run(function_ref<void(const ConvertReport &)> announce) {
    protectFiles(options);
    const Spilling spilling;
    notify(options.progress, "reading");
    source = loadSource(workspace, options, target, true);
    AtomicFile file(options.output);
    std::optional<AtomicFile> reportFile;
    if (!options.reportFile.empty())
      reportFile.emplace(options.reportFile);
    std::optional<AtomicFile> recipeFile;
    if (!recipePathOf(options).empty())
      recipeFile.emplace(recipePathOf(options));
    std::optional<tfl::FirmwareFiles> firmware;
    if (&format == &target && !tfl::headerBeside(options.output).empty())
      firmware.emplace(options.output);
    const Target::Written made = within(nameOf(options.model), [&] { return writeOrAdvise(file); });
    if (!source.uncheckedLayers.empty())
      workspace.warnings.push_back(cat("the file cannot raise errors, so it also takes the inputs "
                                       "that these assertions refuse: ",
                                       quoteAll(source.uncheckedLayers, 3)));
    checkWarnings(workspace, options);

    const Bytes written = mapFile(file.draftPath());
    ConvertReport report = reportOn(written, made);
    tryOutBundle(file, written);
    SmallVector<AtomicFile *> files{&file};
    if (firmware)
      files = firmware->write(&workspace.context, written);
    if (recipeFile && report.quantization) {
      recipeFile->writeAt(0, quant::toJson(report.quantization->recipe));
      report.quantization->recipeFile = recipePathOf(options);
      files.push_back(&*recipeFile);
    }
    if (reportFile && canReadBack) {
      reportFile->writeAt(0,
                          htmlReport(report, *format.graphOf(&workspace.context, written), format));
      files.push_back(&*reportFile);
    }
    AtomicFile::commitAll(files, [&] { notify(announce, report); });
    return report;
  }

private:
  void quantize(ModuleOp module) {
    lossy = quantizeModel(*source.module, module,
                          {options.quantization, *recipe, target.quantizerRules(),
                           options.verify ? &options.verification : nullptr, options.progress,
                           texts ? &*texts : nullptr, !options.reportFile.empty()});
    replaceContent(module, *mlir::OwningOpRef<ModuleOp>(lossy->module->clone()));
  }

  [[nodiscard]] bool writesBundle() const {
    return options.output.ends_with(tfl::kBundleExtension) && &format == &target;
  }

  void prepareLanguageModel() {
    if (writesBundle())
      tfl::carrySections(*source.module, tfl::sectionsOf(*source.chat));
    if (!options.verification.data.empty())
      misuse("a language model is verified on text: give --eval in the place of --data");
    if (auto score = source.module->lookupSymbol<FuncOp>(lm::kScore))
      texts = textSamplesFor(score, *source.chat, writesBundle(), options.quantization,
                             recipe ? &*recipe : nullptr);
  }

  void tryOutBundle(const AtomicFile &file, const Bytes &written) const {
    if (!writesBundle() || !options.verify || !tfl::fitsInMemory(written) ||
        !(options.verification.runner.empty() || namesRuntime(options.verification.runner)))
      return;
    if (const auto runtime = tfl::LiteRtLm::find())
      if (const std::string failure = runtime->tryOut(file.draftPath()); !failure.empty())
        throw Error("verification failed: " + failure, Error::Kind::Mismatch);
  }

  Target::Written write(const AtomicFile &file) {
    if (source.chat)
      prepareLanguageModel();
    nn::Passes passes = optimizationPasses(source, recipe && recipe->hasIntegerActivations());
    if (recipe && !recipe->hasIntegerActivations())
      passes.push_back(openingPass(true));
    if (recipe)
      passes.push_back(quantizationPass([this](ModuleOp module) { quantize(module); }));
    if (texts)
      passes.push_back({"nn-drop-scoring", "",
                        [](ModuleOp module) { nn::signatureOf(module, lm::kScore).erase(); }});
    llvm::append_range(passes, target.passes(false));
    nn::PassOptions watched = options.passes;
    watched.afterPass = options.hooks.afterPass;
    const mlir::OwningOpRef<ModuleOp> module = source.module.get().clone();
    notify(options.progress, "optimizing");
    nn::runPasses(*module, passes, watched);
    notify(options.progress, "writing");
    canReadBack = &format == &target || isAllInNn(*module);
    Target::Written made = format.write(
        *module, {options.output, file, [&, shown = std::string()](double share) mutable {
                    if (const std::string bar = progressBar(share);
                        std::exchange(shown, bar) != bar)
                      notify(options.progress, "writing " + bar);
                  }});
    notify(options.hooks.afterWrite, file);
    return made;
  }

  Target::Written writeOrAdvise(const AtomicFile &file) {
    try {
      return write(file);
    } catch (const Error &error) {
      if (error.kind != Error::Kind::Input || source.chat)
        throw;
      fail(error.what(), adviceOnSignatures(options.model, options.selection,
                                            nn::signatureKeysOf(*source.module), target));
    }
  }

  /// A lossy file is held to the quantized graph, which has been measured against the source.
  Verification verifyFile(const Bytes &written) {
    if (!options.verify || !canReadBack)
      return {.reason = options.verify ? "text in a target's dialect cannot be run"
                                       : "--no-verify was given"};
    notify(options.progress, "verifying");
    VerifyOptions how = options.verification;
    how.mayRoundDifferently = !target.keepsRoundings() || (!recipe && source.target.empty());
    if (lossy) {
      how.data = {};
      how.inputs = lossy->inputs;
    }
    const auto graph = readBack(&workspace.context, written, format);
    if (texts)
      return verifyGeneration(lossy ? *lossy->module : *source.module, {*graph, &format, written},
                              texts->judges[0]().inputs[0], how);
    const Verification verification =
        verify(lossy ? *lossy->module : *source.module, {*graph, &format, written}, how,
               !lossy && source.target == format.name() ? source.file : Bytes());
    if (!verification.verified)
      workspace.warnings.push_back("not verified: " + verification.reason);
    checkWarnings(workspace, options);
    return verification;
  }

  ConvertReport reportOn(const Bytes &written, const Target::Written &made) {
    ConvertReport report{source.format,       source.bytes,
                         written.view.size(), nn::signatureKeysOf(*source.module),
                         made.operators,      verifyFile(written)};
    if (lossy)
      report.quantization = std::move(lossy->report);
    if (texts)
      std::erase(report.signatures, lm::kScore);
    report.delegation = made.delegation;
    report.requirements = made.requirements;
    report.warnings = workspace.warnings;
    llvm::append_range(report.warnings, made.warnings);
    if (&format != &target)
      report.warnings.push_back(
          cat("the output is MLIR text, as it stands after ", options.passes.stopAfter));
    report.model = options.model.isInMemory() ? "model" : options.model.path;
    report.output = options.output;
    llvm::append_range(report.dataPaths,
                       llvm::concat<const std::string>(options.quantization.calibration.paths,
                                                       options.quantization.eval.paths,
                                                       options.verification.data.paths));
    return report;
  }

  const ConvertOptions &options;
  std::optional<quant::Recipe> recipe;
  const Target &target;
  const std::unique_ptr<Target> text;
  /// What is written: the target's format, or text if the pipeline is cut short.
  const Target &format;
  Workspace workspace;
  LoadedModel source;
  std::optional<TextSamples> texts;
  std::optional<QuantizedModel> lossy;
  bool canReadBack = true;
};

} // namespace

ConvertReport convert(const ConvertOptions &options,
                      function_ref<void(const ConvertReport &)> announce) {
  return Conversion(options).run(announce);
}

void calibrate(const ConvertOptions &options,
               function_ref<void(const CalibrateReport &)> announce) {
  if (options.quantization.calibration.empty())
    misuse("give the data, or the statistics to merge, with --calibration");
  protectFiles(options);
  const Target &target = *findTarget(
      options.targets, options.target.empty() ? options.targets[0]->name() : options.target);
  Workspace workspace;
  const LoadedModel source = loadSource(workspace, options, target);
  AtomicFile file(options.output);
  const mlir::OwningOpRef<ModuleOp> module = source.module.get().clone();
  nn::runPasses(*module, optimizationPasses(source, true), options.passes);
  const auto [text, samples] =
      gatherStatistics(*source.module, *module, options.quantization.calibration,
                       target.quantizerRules(), options.progress);
  file.writeAt(0, text);
  AtomicFile::commitAll(&file, [&] { announce({samples, workspace.warnings}); });
}

Verification verifyModels(const InputFile &model, const InputFile &other,
                          const nn::Selection &selection, const VerifyOptions &options,
                          function_ref<void(ArrayRef<std::string>)> warn) {
  Workspace workspace;
  const LoadedModel reference = loadRunnable(workspace, model, selection);
  const LoadedModel candidate = loadRunnable(workspace, other, {});
  const auto targets = makeTargets();
  const Verification verification = verify(
      *reference.module, {*candidate.module, findTarget(targets, candidate.target), candidate.file},
      options, reference.target == candidate.target ? reference.file : Bytes());
  warn(workspace.warnings);
  LATHE_REQUIRE(verification.verified, verdictOf(verification));
  return verification;
}

} // namespace lathe
