#include "Pipeline/Quantization.h"

#include "Data/Inputs.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Pipeline/Remedies.h"
#include "Quantize/Graph.h"
#include "Quantize/Prepare.h"
#include "Quantize/Recurrence.h"
#include "Quantize/Search.h"
#include "Quantize/VersionedJson.h"
#include "Verify/Samples.h"

namespace lathe {
namespace {

using namespace quant;

void warn(ModuleOp module, const std::string &message) {
  mlir::emitWarning(mlir::UnknownLoc::get(module.getContext()), message);
}

bool isRunnable(ModuleOp module) {
  return !module.walk([](nn::OpaqueOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

/// The reference's signatures that `prepared` still has.
SmallVector<FuncOp> signaturesLike(ModuleOp reference, ModuleOp prepared) {
  return llvm::map_to_vector(nn::signaturesOf(prepared),
                             [&](FuncOp f) { return nn::signatureOf(reference, f.getName()); });
}

struct Gathered {
  Dataset samples;
  Statistics statistics;
};

Gathered gather(const CalibrationData &data, ModuleOp reference, ArrayRef<FuncOp> functions) {
  Gathered found;
  for (const std::string &path : data.paths) {
    std::error_code ignored;
    const Bytes text = std::filesystem::is_regular_file(path, ignored) ? mapFile(path) : Bytes();
    if (looksLikeJson(text.view))
      merge(found.statistics, within("the statistics " + quote(path), [&] {
              return parseStatistics(text.view, fingerprintOf(reference));
            }));
    else
      addSamples(found.samples, path, functions, data.images);
  }
  if (data.source)
    addSamples(found.samples, *data.source, functions);
  if (found.statistics.empty())
    requireVariety(found.samples);
  return found;
}

std::function<Sample()> given(Sample sample) {
  return [sample = std::move(sample)] { return sample; };
}

class QuantizationRun {
public:
  QuantizationRun(ModuleOp reference, ModuleOp module, const QuantizationJob &job)
      : reference(reference), module(module), job(job), options(job.options),
        report{job.recipe, options.searches}, recipe(report.recipe) {}

  QuantizedModel run() {
    nn::refuseIfBlocked(options.calibration.empty() && !options.budget.binds()
                            ? std::vector<nn::Blocker>()
                            : nn::opaqueBlockers(module));
    const std::vector<Alias> aliases = removeAliases(module);
    functions = signaturesLike(reference, module);
    Gathered data = job.texts ? takeTexts(*job.texts) : gatherData();
    if (recipe.hasIntegerActivations())
      prepareWithRecurrence(module, job.target, data.statistics);
    else
      prepare(module, job.target, false);
    if (data.samples.empty() && !data.statistics.empty() && recipe.hasIntegerActivations() &&
        llvm::all_of(flatten(judges, 1),
                     [](const auto &load) { return load().trust != Trust::Full; }))
      warn(module, "statistics hold no samples, so nothing shows whether the model is still good; "
                   "give some with --eval");
    report.calibrationSamples = std::ssize(flatten(data.samples));

    Quantizer quantizer(module, job.target, recipe,
                        {flatten(data.samples), std::move(data.statistics), job.progress});
    const Evaluator evaluator(reference, flatten(judges));
    if (options.searches && options.budget.binds())
      recipe = search(quantizer, recipe, evaluator.spread(SIZE_MAX), options.budget, job.progress);
    else if (!job.target.takesHybridOps && options.recipeFile.empty() && !judges.empty())
      recipe = withWideState(quantizer, recipe, evaluator);
    Quantized quantized = build(quantizer, evaluator);
    if (report.quality && !options.budget && llvm::any_of(report.quality->outputs, needsRepair))
      holdToFloor(quantizer, evaluator, quantized);
    if (report.quality)
      judge(*report.quality, evaluator);
    warnOfLayers();
    restoreAliases(*quantized.module, aliases);
    auto inputs = inputsForFile(*quantized.module, aliases);
    return {std::move(quantized.module), std::move(report), std::move(inputs)};
  }

private:
  void notify(StringRef stage) const {
    if (job.progress)
      job.progress(stage);
  }

  Gathered gatherData() {
    Gathered data = gather(options.calibration, reference, functions);
    checkCalibration(data);
    chooseJudges(data.samples);
    return data;
  }

  Gathered takeTexts(const TextSamples &texts) {
    const std::string signature = texts.judges[0]().signature;
    addJudges({{signature, texts.judges}}, texts.judgesName);
    return {{{signature, texts.calibration}}};
  }

  /// Text means nothing to a model that cannot predict it, and then shows nothing either.
  void distrustIfUntrained(Quality &quality) {
    if (!quality.accuracy || !quality.accuracy->isNearChance())
      return;
    quality.accuracy.reset();
    for (OutputQuality &output : quality.outputs)
      if (std::exchange(output.trust, Trust::None) == Trust::Full)
        warn(
            module,
            "the float model predicts text no better than guessing, so its quality was not judged");
  }

  Quantized build(Quantizer &quantizer, const Evaluator &evaluator) {
    notify("quantizing");
    Quantized quantized = quantizer.apply(recipe);
    if (recipe.integerOnly)
      nn::refuseIfBlocked(floatBlockers(quantized));
    notify("measuring");
    if (!judges.empty())
      report.quality = evaluator.measure(*quantized.module);
    if (job.texts)
      distrustIfUntrained(*report.quality);
    // For a language model, these two runs would be a quarter of the whole conversion.
    const bool measuresLayers =
        !job.texts || job.reportsLayers || llvm::any_of(report.quality->outputs, needsRepair);
    report.layers = layerErrors(quantizer, quantized,
                                measuresLayers ? flatten(judges, affordableRuns(module, 6e8, 1, 8))
                                               : Samples());
    return quantized;
  }

  /// A recipe's file says just what to do, so its result is judged but never changed.
  void holdToFloor(Quantizer &quantizer, const Evaluator &evaluator, Quantized &quantized) {
    const Quality before = *report.quality;
    const Recipe asked = recipe;
    Repairer repairer(quantizer, evaluator, before, report.layers, job.target.takesHybridOps,
                      job.progress);
    if (options.recipeFile.empty())
      report.repairs = repairer.repair(asked);
    if (!report.repairs.empty()) {
      report.repairedBecause = describeFlaw(*weakestOf(before));
      recipe = asked.with(report.repairs);
      quantized = build(quantizer, evaluator);
    }
    const OutputQuality *weakest = weakestOf(*report.quality);
    if (weakest && !ruinOf(*weakest).empty())
      throw Error(cat("quantization ruins ", describe(*weakest, {}), ": ", ruinOf(*weakest),
                      ", on ", describeSamples(), "\n  ",
                      remedyFor(repairer, asked, !options.recipeFile.empty()),
                      "\n  --min-sqnr 0 writes the model as it is"),
                  Error::Kind::Mismatch);
    if (weakest && !recipe.usesFourBits())
      warn(module, cat(describeFlaw(*weakest), ", on ", describeSamples(),
                       "; check the model on your task, or give a budget"));
  }

  [[nodiscard]] std::string describeSamples() const {
    return cat(counted(report.quality->samples, "sample"), " of ", report.measuredOn);
  }

  void checkCalibration(const Gathered &data) {
    if (!recipe.hasIntegerActivations() || !data.statistics.empty() || hasTrainedRanges(module))
      return;
    if (data.samples.empty())
      misuse("integer activations need typical inputs: give --calibration");
    for (FuncOp function : functions)
      LATHE_REQUIRE(data.samples.contains(function.getName().str()) ||
                        function.getNumArguments() == 0,
                    "no calibration data has the inputs ",
                    quoteAll(nn::namesOf(nn::inputsOf(function))), " of the signature ",
                    quote(function.getName()), "; add some, or leave it out with --signature");
  }

  /// The most independent samples that there are, for each signature.
  void chooseJudges(Dataset &calibration) {
    Dataset evaluation;
    for (const std::string &path : options.eval.paths)
      addSamples(evaluation, path, functions, options.calibration.images);
    if (options.eval.source)
      addSamples(evaluation, *options.eval.source, functions);
    Dataset verification;
    for (const GivenArrays &run :
         readRuns(job.verification ? job.verification->data : SampleInputs(), functions))
      for (FuncOp function : functions)
        if (functions.size() == 1 || offersInputs(function, run.arrays))
          verification[function.getName().str()].push_back(
              given({function.getName().str(),
                     within(run.name, [&] { return bindInputs(function, run.arrays); }),
                     {},
                     run.name}));
    const Dataset held =
        recipe.holdOutEvery > 0 ? holdOut(calibration, recipe.holdOutEvery) : Dataset();
    if (options.budget.binds() && evaluation.empty() && held.empty() && verification.empty())
      misuse("a budget needs samples to be judged on: give --eval or --calibration");
    if (!isRunnable(reference))
      return;
    addJudges(evaluation, "--eval");
    addJudges(held, "held-out calibration data");
    addJudges(verification, "--data");
    if (options.budget.binds())
      return;
    addJudges(calibration, "calibration data");
    if (job.verification)
      addJudges(seeded(), "seeded inputs");
  }

  void addJudges(const Dataset &more, StringRef source) {
    const size_t before = judges.size();
    judges.insert(more.begin(), more.end());
    if (judges.size() > before)
      report.measuredOn += cat(before > 0 ? " and " : "", source);
  }

  Dataset seeded() {
    Dataset made;
    for (FuncOp function : functions) {
      if (judges.contains(function.getName().str()))
        continue;
      const Trust trust = function.getNumArguments() > 1 || recipe.hasIntegerActivations()
                              ? Trust::None
                              : Trust::Little;
      try {
        for (const Trial &trial : generateTrials(
                 function, {.repeatsRandom = true, .loopTimeLimit = std::chrono::seconds(20)}))
          made[function.getName().str()].push_back(
              given({function.getName().str(), trial.inputs, {}, "seeded inputs", trust}));
      } catch (const Error &) {
        // Verification meets the same fault, and tells of it.
        made.erase(function.getName().str());
      }
    }
    return made;
  }

  void judge(const Quality &quality, const Evaluator &evaluator) {
    if (const std::string miss = options.budget.missedBy(quality); !miss.empty())
      throw Error(cat(options.searches ? "no recipe meets the budget; at the highest precision "
                                       : "the budget is missed: ",
                      miss, ", on ", describeSamples()),
                  Error::Kind::Mismatch);
    for (const OutputQuality &output : quality.outputs) {
      for (const auto &[place, sqnr] : output.worstSamples(QuantizeReport::kWorstSamples))
        if (!report.sampleNames.contains(place))
          report.sampleNames[place] = evaluator.samples[place]().name;
      if (output.kind.mayDiverge && output.trust == Trust::Full && !options.budget &&
          !ruinOf(output).empty())
        warn(module, cat("check ", describe(output, {}), " on your task: ", ruinOf(output),
                         ", but one other choice in its loop can do that to a good model"));
    }
    // The folders of calibration images need not be classes.
    if (quality.accuracy && quality.accuracy->isNearChance()) {
      if (options.eval.empty())
        report.quality->accuracy.reset();
      else
        warn(module, describeChance(*quality.accuracy));
    }
  }

  void warnOfLayers() {
    for (const Rule &rule : recipe.rules)
      if (llvm::none_of(report.layers,
                        [&](const LayerError &layer) { return rule.matches(layer.layer); }))
        warn(module, cat("the recipe's rule for ", quote(rule.layer), " matches no layer"));
    std::map<Outcome::Obstacle, llvm::SetVector<StringRef>> layersByObstacle;
    for (const LayerError &layer : report.layers)
      if (llvm::is_contained({Outcome::Obstacle::NoForm, Outcome::Obstacle::NoRange},
                             layer.outcome.obstacle))
        layersByObstacle[layer.outcome.obstacle].insert(layer.layer);
    for (const auto &[obstacle, layers] : layersByObstacle)
      warn(module, cat("left float, as ", explain(obstacle), ": ",
                       quoteAll(llvm::to_vector_of<std::string>(layers), 4)));
  }

  std::vector<std::pair<std::string, Tensors>> inputsForFile(ModuleOp quantized,
                                                             ArrayRef<Alias> aliases) {
    std::vector<std::pair<std::string, Tensors>> inputs;
    for (const auto &load : flatten(judges, affordableRuns(module, 3e9, 1, 2))) {
      const Sample sample = load();
      const Tensors tensors =
          inputsFor(nn::signatureOf(quantized, sample.signature), sample.inputs);
      inputs.emplace_back(sample.signature, tensors);
      for (const Alias &alias : aliases)
        if (alias.original == sample.signature)
          inputs.emplace_back(alias.name, tensors);
    }
    return inputs;
  }

  ModuleOp reference;
  ModuleOp module;
  const QuantizationJob &job;
  const QuantizeOptions &options;
  QuantizeReport report;
  Recipe &recipe;
  SmallVector<FuncOp> functions;
  Dataset judges;
};

} // namespace

QuantizedModel quantizeModel(ModuleOp reference, ModuleOp optimized, const QuantizationJob &job) {
  return QuantizationRun(reference, optimized, job).run();
}

std::pair<std::string, int64_t> gatherStatistics(ModuleOp reference, ModuleOp optimized,
                                                 const CalibrationData &data,
                                                 const nn::TargetRules &target,
                                                 const std::function<void(StringRef)> &progress) {
  nn::refuseIfBlocked(nn::opaqueBlockers(optimized));
  removeAliases(optimized);
  Gathered found = gather(data, reference, signaturesLike(reference, optimized));
  prepareWithRecurrence(optimized, target, found.statistics);
  CalibrationResult().adopt(optimized, found.statistics, !found.statistics.empty());
  merge(found.statistics, calibrate(optimized, flatten(found.samples), {.progress = progress}));
  int64_t samples = 0;
  for (const auto &[key, spread] : found.statistics)
    samples = std::max(samples, spread.all().samples);
  return {toJson(found.statistics, fingerprintOf(reference)), samples};
}

} // namespace lathe
