// Errors do not simply add up: a shared scale or a pole harms only together with its neighbours. So
// the search starts from all layers raised, and halves its way to a set of which none can be
// spared, as QuickXplain does. The noise that each layer adds only sets the order.
#include "Quantize/Repair.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Quantize/Graph.h"
#include "Quantize/WeightOps.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// What a repair aims above the floor, as other samples will do a little worse than these.
constexpr double kMargin = 3;
/// Weights that go to 16 bits or float may add half of their 8-bit size, or this many bytes.
constexpr double kAllowedGrowth = 64 << 10;
constexpr size_t kMostLayers = 2048;

/// The modes above `mode`, in order.
SmallVector<Mode> ladderFrom(Mode mode, bool hasWeights, bool integerOnly, bool takesHybridOps) {
  if (mode == Mode::Float || hasFourBits(mode))
    return {};
  if (integerOnly)
    return mode == Mode::Int8 ? SmallVector<Mode>{Mode::Int16x8} : SmallVector<Mode>();
  if (!hasWeights || mode == Mode::Fp16)
    return {Mode::Float};
  if (!takesHybridOps)
    return mode == Mode::Int8 ? SmallVector<Mode>{Mode::Int16x8, Mode::Float}
                              : SmallVector<Mode>{Mode::Float};
  if (mode == Mode::Int8)
    return {Mode::Dynamic, Mode::WeightInt8, Mode::Fp16};
  return mode == Mode::WeightInt8 ? SmallVector<Mode>{Mode::Fp16}
                                  : SmallVector<Mode>{Mode::WeightInt8, Mode::Fp16};
}

double growthOf(Mode mode, int64_t weights) {
  return static_cast<double>(weights) * (mode == Mode::Float ? 3 : mode == Mode::Fp16);
}

std::vector<size_t> tellingSamples(const Quality &quality) {
  std::vector<size_t> places;
  for (const OutputQuality &output : quality.outputs)
    if (needsRepair(output) && places.size() < 4) {
      places.push_back(output.firstSample);
      llvm::append_range(places, llvm::make_first_range(output.worstSamples(1)));
    }
  return places;
}

bool isRuined(const OutputQuality &output) { return isJudged(output) && !ruinOf(output).empty(); }

bool areOneOutput(const OutputQuality &a, const OutputQuality &b) {
  return a.signature == b.signature && a.name == b.name;
}

class Halving {
public:
  Halving(std::function<bool(ArrayRef<size_t>)> suffices, size_t tries)
      : suffices(std::move(suffices)), tries(tries) {}

  /// Those of [first, last) that are needed beside `chosen`, with which all of them suffice.
  std::vector<size_t> needed(const std::vector<size_t> &chosen, bool isNew, size_t first,
                             size_t last) {
    if (isNew && tries > 0) {
      --tries;
      if (suffices(chosen))
        return {};
    }
    if (last - first == 1)
      return {first};
    const size_t middle = (first + last) / 2;
    std::vector<size_t> more = chosen;
    llvm::append_range(more, llvm::seq(first, middle));
    std::vector<size_t> later = needed(more, true, middle, last);
    more = chosen;
    llvm::append_range(more, later);
    llvm::append_range(later, needed(more, !later.empty(), first, middle));
    return later;
  }

private:
  std::function<bool(ArrayRef<size_t>)> suffices;
  /// Once they are used up, what is undecided stays raised.
  size_t tries;
};

} // namespace

Repairer::Repairer(Quantizer &quantizer, const Evaluator &evaluator, const Quality &quality,
                   ArrayRef<LayerError> layers, bool takesHybridOps,
                   std::function<void(StringRef)> progress)
    : quantizer(quantizer), evaluator(evaluator), before(quality),
      probes(evaluator.spread(affordableRuns(quantizer.prepared, 5e9, 4, 256),
                              tellingSamples(quality))),
      takesHybridOps(takesHybridOps), progress(std::move(progress)) {
  for (const LayerError &layer : layers)
    noises[layer.layer] = std::max(noises[layer.layer], layer.addedNoise);
}

std::vector<Rule> Repairer::stepsFor(const Recipe &recipe) {
  llvm::MapVector<StringRef, int64_t> weights;
  double room = 0;
  for (const auto &[op, outcome] : quantizer.apply(recipe).outcomes) {
    const auto variable = op->getAttrOfType<mlir::StringAttr>("variable");
    const int64_t count = weightCountOf(op, Mode::WeightInt8);
    if (outcome.mode != Mode::Float)
      weights[variable ? variable.getValue() : layerOf(op)] += count;
    room += static_cast<double>(count) / 2;
  }
  auto layers = weights.takeVector();
  std::ranges::sort(layers, [&](const auto &a, const auto &b) {
    return noises.lookup(a.first) > noises.lookup(b.first);
  });
  layers.truncate(std::min(layers.size(), kMostLayers));

  room = std::max(room, kAllowedGrowth);
  std::vector<Rule> steps;
  for (size_t rung = 0; rung < 3; ++rung)
    for (const auto &[layer, count] : layers) {
      const auto ladder =
          ladderFrom(recipe.modeOf(layer), count >= std::max<int64_t>(1, recipe.minElements),
                     recipe.integerOnly, takesHybridOps);
      if (rung >= ladder.size() || growthOf(ladder[rung], count) > room)
        continue;
      room -= growthOf(ladder[rung], count);
      steps.push_back({layer.str(), ladder[rung]});
    }
  return steps;
}

Quality Repairer::measure(const Recipe &recipe, const Evaluator &on) {
  if (progress)
    progress(cat("repairing: trying ", counted(recipe.rules.size(), "raised layer")));
  return on.measure(*quantizer.apply(recipe).module);
}

/// Nothing if these samples do not show the fault.
std::optional<std::vector<Rule>> Repairer::repairOn(const Evaluator &on, const Recipe &recipe) {
  const std::vector<Rule> steps = stepsFor(recipe);
  if (steps.empty())
    return steps;
  const Quality now = measure(recipe, on);
  if (llvm::none_of(now.outputs, needsRepair))
    return std::nullopt;
  const Quality best = measure(recipe.with(steps), on);
  if (llvm::any_of(best.outputs, isRuined))
    return std::vector<Rule>();
  SmallVector<double> goals;
  for (auto [low, high] : llvm::zip(now.outputs, best.outputs)) {
    const double reach = high.closeness.weakest().sqnr;
    const bool isWanted = needsRepair(low) || llvm::any_of(before.outputs, [&](const auto &output) {
                            return areOneOutput(output, low) && needsRepair(output);
                          });
    const bool gains = reach >= kFloor || reach > low.closeness.weakest().sqnr + kMargin;
    const double nearReach = std::max(reach - kMargin / 2, std::min(reach, kFloor));
    goals.push_back(isWanted && gains ? std::min(kFloor + kMargin, nearReach) : -Energy::kPerfect);
  }
  auto meetsGoals = [&](const Quality &quality) {
    return llvm::all_of_zip(quality.outputs, goals, [](const OutputQuality &output, double goal) {
      return !isRuined(output) && output.closeness.weakest().sqnr >= goal;
    });
  };
  if (meetsGoals(now))
    return std::vector<Rule>();
  auto rulesAt = [&](ArrayRef<size_t> places) {
    std::vector<Rule> rules;
    for (const size_t place : std::set(places.begin(), places.end()))
      rules.push_back(steps[place]);
    return rules;
  };
  Halving halving(
      [&](ArrayRef<size_t> places) {
        return meetsGoals(measure(recipe.with(rulesAt(places)), on));
      },
      affordableRuns(quantizer.prepared, 3e11 / static_cast<double>(on.samples.size()), 16, 400));
  return rulesAt(halving.needed({}, false, 0, steps.size()));
}

std::vector<Rule> Repairer::repair(const Recipe &recipe) {
  std::optional<std::vector<Rule>> rules = repairOn(probes, recipe);
  if (!rules && probes.samples.size() < evaluator.samples.size())
    rules = repairOn(evaluator.spread(evaluator.samples.size()), recipe);
  return Recipe().with(rules.value_or(std::vector<Rule>())).rules;
}

bool Repairer::mends(const Recipe &recipe) {
  const Recipe raised = recipe.with(stepsFor(recipe));
  return llvm::none_of(measure(raised, probes).outputs, isRuined) &&
         llvm::none_of(measure(raised, evaluator).outputs, isRuined);
}

} // namespace lathe::quant
