// Each layer is quantized alone, to measure the noise that it puts into the outputs. Noises add up,
// so the steps that raise a layer can be ranked by noise removed per byte, and the shortest run of
// them that meets the budget is found by bisection. What is returned has been measured.
#include "Quantize/Search.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Quantize/Graph.h"
#include "Quantize/WeightOps.h"

namespace lathe::quant {
namespace {

using namespace nn;

struct Rung {
  Mode mode;
  /// What a weight costs. Giving up the integer kernel counts as four more bits.
  double bits;
  /// Relative to the first rung's.
  double noise;
};

/// None is slower than float, and the first two are faster.
constexpr auto kWeightRungs = std::to_array<Rung>({{Mode::DynamicInt4, 4.5, 1},
                                                   {Mode::Dynamic, 8, 1.0 / 40},
                                                   {Mode::WeightInt8, 12, 1.0 / 150},
                                                   {Mode::Fp16, 16, 1e-5},
                                                   {Mode::Float, 32, 0}});
constexpr auto kIntegerRungs = std::to_array<Rung>({{Mode::Int8, 8, 1}, {Mode::Int16x8, 16, 0}});

constexpr size_t kFolds = 4;

struct Raise {
  Rule rule;
  double gain;
};

/// What raising each layer costs per bit: its weights, or for integers the same for all.
llvm::MapVector<StringRef, double> costsOfLayers(ModuleOp module, const Recipe &recipe) {
  llvm::MapVector<StringRef, double> costs;
  module.walk([&](Operation *op) {
    if (isConstant(op) || layerOf(op).empty())
      return;
    const int64_t weights = weightCountOf(op, Mode::WeightInt8);
    if (recipe.integerOnly && llvm::any_of(op->getResults(), isFloat32) &&
        (!onlyMovesElements(op) || isLookup(op) ||
         llvm::count_if(op->getOperands(), isFloat32) > 1))
      costs[layerOf(op)] = 1;
    else if (!recipe.integerOnly && weights > 0 && weights >= recipe.minElements)
      costs[layerOf(op)] += static_cast<double>(weights);
  });
  return costs;
}

} // namespace

Mode cheapestMode(bool integerOnly) { return integerOnly ? Mode::Int8 : Mode::DynamicInt4; }

Recipe search(Quantizer &quantizer, const Recipe &cheapest, const Evaluator &evaluator,
              const Budget &budget, const std::function<void(StringRef)> &progress) {
  auto measure = [&](const Recipe &recipe, const std::string &stage, const Evaluator &on) {
    if (progress)
      progress(stage);
    return on.measure(*quantizer.apply(recipe).module);
  };
  // The search stops at the very edge of the budget, where other samples would miss it half of the
  // time. So each of some parts of the samples must meet it, which leaves room for their scatter.
  const std::vector<Evaluator> parts = evaluator.folds(kFolds);
  auto meets = [&](const Recipe &recipe) {
    const std::string stage = cat("trying ", counted(recipe.rules.size(), "raised layer"));
    return llvm::all_of(
               parts,
               [&](const Evaluator &part) {
                 return budget.forFewSamples().missedBy(measure(recipe, stage, part)).empty();
               }) &&
           (!(budget.maxAccuracyDrop || budget.minSqnr) ||
            budget.missedBy(measure(recipe, stage, evaluator)).empty());
  };
  if (meets(cheapest))
    return cheapest;

  const ArrayRef<Rung> rungs =
      cheapest.integerOnly ? ArrayRef<Rung>(kIntegerRungs) : ArrayRef<Rung>(kWeightRungs);
  const auto costs = costsOfLayers(quantizer.prepared, cheapest);
  const Evaluator probes = evaluator.spread(affordableRuns(quantizer.prepared, 1e10, 4, 32));
  std::vector<Raise> steps;
  for (auto [i, entry] : llvm::enumerate(costs)) {
    const auto &[layer, cost] = entry;
    Recipe alone = cheapest;
    std::tie(alone.mode, alone.integerOnly, alone.inputType, alone.outputType) =
        std::tuple(Mode::Float, false, DType::F32, DType::F32);
    alone.ignoresCost = true;
    alone.rules = {{layer.str(), cheapest.mode}};
    double noise = 1e-30;
    for (const OutputQuality &output :
         measure(alone, cat("probing layer ", i + 1, " of ", costs.size()), probes).outputs)
      noise += std::pow(10, -output.closeness.weakest().sqnr / 10);
    for (auto [from, to] : llvm::zip(rungs, rungs.drop_front()))
      steps.push_back({{layer.str(), to.mode},
                       noise * (from.noise - to.noise) / (cost * (to.bits - from.bits))});
  }
  std::ranges::sort(steps, [](const Raise &a, const Raise &b) { return a.gain > b.gain; });

  const auto rules = llvm::map_to_vector(steps, [](const Raise &step) { return step.rule; });
  size_t tooFew = 0;
  size_t enough = steps.size();
  while (enough - tooFew > 1) {
    const size_t middle = (tooFew + enough) / 2;
    (meets(cheapest.with(ArrayRef(rules).take_front(middle))) ? enough : tooFew) = middle;
  }
  return cheapest.with(ArrayRef(rules).take_front(enough));
}

} // namespace lathe::quant
