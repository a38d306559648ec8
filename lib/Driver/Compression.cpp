#include "Driver/Compression.h"

#include "Driver/Data.h"
#include "Driver/Verify/Samples.h"
#include "NN/IR/CoreOps.h"
#include "NN/Transforms/Costs.h"
#include "Quantize/Prepare.h"
#include "Quantize/Search.h"
#include "Quantize/Stored.h"
#include "Tensor/Numpy.h"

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

Gathered gather(const CalibrationData &data, ArrayRef<FuncOp> functions) {
  Gathered found;
  for (const std::string &path : data.paths) {
    std::error_code ignored;
    const Bytes text = std::filesystem::is_regular_file(path, ignored) ? mapFile(path) : Bytes();
    if (looksLikeJson(text.view))
      merge(found.statistics,
            within("the statistics " + quote(path), [&] { return parseStatistics(text.view); }));
    else
      addSamples(found.samples, path, functions, data.images);
  }
  return found;
}

quant::Samples given(FuncOp function, ArrayRef<Tensors> runs, const std::string &name) {
  quant::Samples samples;
  for (const Tensors &inputs : runs)
    samples.emplace_back(
        [sample = Sample{function.getName().str(), inputs, {}, name}] { return sample; });
  return samples;
}

class Compressor {
public:
  Compressor(ModuleOp reference, ModuleOp module, const CompressionJob &job)
      : reference(reference), module(module), job(job), options(job.options),
        report{job.recipe, options.searches}, recipe(report.recipe) {}

  Compressed run() {
    nn::refuseIfBlocked(options.calibration.paths.empty() && !options.budget
                            ? std::vector<nn::Blocker>()
                            : nn::opaqueBlockers(module));
    const std::vector<Alias> aliases = removeAliases(module);
    prepare(module, job.target, recipe.hasIntegerActivations());
    functions = signaturesLike(reference, module);
    Gathered data = gather(options.calibration, functions);
    checkCalibration(data);
    chooseJudges(data.samples);
    report.calibrationSamples = std::ssize(flatten(data.samples));

    Quantizer quantizer(module, job.target, recipe,
                        {flatten(data.samples), std::move(data.statistics), job.progress});
    std::optional<Meter> meter;
    if (!judges.empty())
      meter.emplace(reference, flatten(judges));
    if (options.searches)
      recipe = search(quantizer, recipe, *meter, options.budget, job.progress);
    notify("quantizing");
    Quantized quantized = quantizer.apply(recipe);
    if (recipe.integerOnly)
      nn::refuseIfBlocked(floatBlockers(quantized));
    notify("measuring");
    if (meter)
      judge(meter->measure(*quantized.module));
    report.layers = layerErrors(quantizer, quantized,
                                flatten(judges, std::max<size_t>(1, affordableRuns() / 8)));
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

  /// As many as take well under a second.
  size_t affordableRuns() {
    double work = 1;
    for (const FuncOp function : nn::signaturesOf(module))
      work += static_cast<double>(nn::costsOf(function).multiplyAdds);
    return static_cast<size_t>(std::clamp(5e9 / work, 2.0, 64.0));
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
    for (const std::string &path : options.evalPaths)
      addSamples(evaluation, path, functions, options.calibration.images);
    Dataset verification;
    for (const std::string &path :
         job.verification ? job.verification->dataFiles : std::vector<std::string>()) {
      const NamedTensors arrays = readArrays(path);
      for (FuncOp function : functions)
        if (functions.size() == 1 || offersInputs(function, arrays))
          llvm::append_range(
              verification[function.getName().str()],
              given(function, within(quote(path), [&] { return bindInputs(function, arrays); }),
                    quote(path)));
    }
    const Dataset held =
        recipe.holdOutEvery > 0 ? holdOut(calibration, recipe.holdOutEvery) : Dataset();
    if (options.budget && evaluation.empty() && held.empty() && verification.empty())
      misuse("a budget needs samples to be judged on: give --eval or --calibration");
    if ((!job.verification && !options.budget) || !isRunnable(reference))
      return;
    Dataset some = calibration;
    for (auto &[signature, samples] : some)
      samples.resize(std::min(samples.size(), affordableRuns()));
    addJudges(evaluation, "--eval");
    addJudges(held, "held-out calibration data");
    addJudges(verification, "--data");
    if (!options.budget) {
      addJudges(some, "calibration data");
      addJudges(seeded(), "seeded inputs");
    }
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
      try {
        for (const Trial &trial : generateTrials(
                 function, {.repeatsRandom = true, .loopTimeLimit = std::chrono::seconds(20)}))
          llvm::append_range(made[function.getName().str()],
                             given(function, trial.inputs, "seeded inputs"));
      } catch (const Error &) {
        // Verification meets the same fault, and tells of it.
        made.erase(function.getName().str());
      }
    }
    return made;
  }

  void judge(const Quality &quality) {
    if (const std::string miss = options.budget.missedBy(quality); !miss.empty())
      throw Error(cat(options.searches ? "no recipe meets the budget; at the highest precision "
                                       : "the budget is missed: ",
                      miss, ", on ", counted(quality.samples, "sample"), " of ", report.measuredOn),
                  Error::Kind::Mismatch);
    for (const OutputQuality &output : quality.outputs)
      if (const std::string cause = output.closeness.collapse(); !cause.empty())
        warn(module, cat("QUANTIZATION COLLAPSE in the output ", quote(output.name), ": ", cause,
                         ", on ", report.measuredOn,
                         "; do not ship it unchecked, and try --quantize auto with --min-sqnr"));
    report.quality = quality;
  }

  void warnOfLayers() {
    for (const Rule &rule : recipe.rules)
      if (llvm::none_of(report.layers,
                        [&](const LayerError &layer) { return rule.matches(layer.layer); }))
        warn(module, cat("the recipe's rule for ", quote(rule.layer), " matches no layer"));
    std::map<Outcome::Obstacle, llvm::SetVector<StringRef>> layersByObstacle;
    for (const LayerError &layer : report.layers)
      if (layer.outcome.obstacle > Outcome::Obstacle::FewWeights)
        layersByObstacle[layer.outcome.obstacle].insert(layer.layer);
    for (const auto &[obstacle, layers] : layersByObstacle)
      warn(module, cat("left float, as ", explain(obstacle), ": ",
                       quoteAll(llvm::to_vector_of<std::string>(layers), 4)));
  }

  std::vector<std::pair<std::string, Tensors>> inputsForFile(ModuleOp quantized,
                                                             ArrayRef<Alias> aliases) {
    std::vector<std::pair<std::string, Tensors>> inputs;
    for (const auto &load : flatten(judges, affordableRuns() > 2 ? 2 : 1)) {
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
  const CompressionJob &job;
  const QuantizeOptions &options;
  QuantizeReport report;
  Recipe &recipe;
  SmallVector<FuncOp> functions;
  Dataset judges;
};

} // namespace

std::map<std::string, int64_t> QuantizeReport::opsByMode() const {
  std::map<std::string, int64_t> counts;
  for (const LayerError &layer : layers)
    ++counts[nameOf(layer.outcome.mode)];
  return counts;
}

std::vector<LayerError> QuantizeReport::worstLayers(size_t most) const {
  std::vector<LayerError> worst;
  llvm::copy_if(layers, std::back_inserter(worst), [](const LayerError &layer) {
    return layer.outcome.mode != Mode::Float && layer.addedNoise > 0;
  });
  std::ranges::sort(
      worst, [](const LayerError &a, const LayerError &b) { return a.addedNoise > b.addedNoise; });
  worst.resize(std::min(most, worst.size()));
  return worst;
}

Compressed compress(ModuleOp reference, ModuleOp optimized, const CompressionJob &job) {
  return Compressor(reference, optimized, job).run();
}

std::pair<std::string, int64_t> gatherStatistics(ModuleOp reference, ModuleOp optimized,
                                                 const CalibrationData &data,
                                                 const nn::Target &target,
                                                 const std::function<void(StringRef)> &progress) {
  nn::refuseIfBlocked(nn::opaqueBlockers(optimized));
  removeAliases(optimized);
  prepare(optimized, target, true);
  Gathered found = gather(data, signaturesLike(reference, optimized));
  Knowledge().adopt(optimized, found.statistics, !found.statistics.empty());
  merge(found.statistics, calibrate(optimized, flatten(found.samples), {.progress = progress}));
  int64_t samples = 0;
  for (const auto &[key, spread] : found.statistics)
    samples = std::max(samples, spread.typical(kInfinity).samples);
  return {toJson(found.statistics), samples};
}

} // namespace lathe
