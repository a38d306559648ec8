#include "Quantize/Quantizer.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Quantize/Equalize.h"
#include "Quantize/Graph.h"
#include "Quantize/Plan.h"
#include "Quantize/Prepare.h"
#include "Quantize/Quality.h"
#include "Quantize/Smooth.h"
#include "Quantize/WeightOps.h"

namespace lathe::quant {

using namespace nn;

Quantizer::Quantizer(ModuleOp prepared, const TargetRules &target, const Recipe &recipe,
                     CalibrationInput input)
    : prepared(prepared), target(target) {
  const bool integers = recipe.hasIntegerActivations();
  const bool needsEveryTensor = integers && input.samples.empty() && !input.statistics.empty();
  merge(input.statistics,
        calibrate(prepared, input.samples,
                  {integers, recipe.methods.compensateRounding ? &calibration.moments : nullptr,
                   input.progress, &calibration.extremes, recipe.usesFourBits()}));
  calibration.adopt(prepared, input.statistics, needsEveryTensor);
  if (recipe.methods.equalize && !calibration.summaries.empty() && !hasTrainedWeights(prepared) &&
      !hasTrainedRanges(prepared))
    evenOutChannels(recipe);
  eraseDeadOps(prepared);
  weights.emplace(prepared, calibration, recipe.methods);
  ranges.emplace(prepared, calibration, recipe);
  if (recipe.uses(Mode::Int8))
    tryClipping(recipe, input.samples);
}

void Quantizer::evenOutChannels(const Recipe &recipe) {
  const Ties ties(prepared);
  // The plan asks little of the ranges, so these need no search.
  const Plan plan(prepared, recipe, target,
                  Ranges(prepared, calibration, {.methods = {.clipRanges = false}}), ties);
  if (recipe.hasIntegerActivations())
    equalize(
        prepared, [&](Operation *op) { return plan.askedOf(op).has_value(); },
        target.perTensorDense.has(recipe.uses(Mode::Int8) ? DType::I8 : DType::I16), calibration);
  auto hybridFormatOf = [&](Operation *op) -> std::optional<WeightFormat> {
    const Mode mode = isDense(op) ? plan.modeOf(op) : Mode::Float;
    if ((mode != Mode::Dynamic && !hasFourBits(mode)) ||
        weightCountOf(op, mode) < recipe.minElements)
      return std::nullopt;
    return formatOf(op, mode, recipe, ties, target);
  };
  smooth(prepared, ties, hybridFormatOf, calibration);
}

/// The least squared error of a tensor says nothing of what its rare values are worth. The outputs
/// on the samples that hold those values do.
void Quantizer::tryClipping(const Recipe &recipe, const Samples &samples) {
  constexpr double kHarmless = 26;
  constexpr double kChance = 4;
  std::vector<size_t> places = ranges->mostClippedSamples();
  places.resize(std::min(places.size(), affordableRuns(prepared, 1e10, 2, 32)));
  if (places.empty())
    return;
  const Evaluator evaluator = Evaluator(prepared, samples).only(places);
  auto decibels = [&] {
    std::vector<double> all;
    for (const OutputQuality &output : evaluator.measure(*apply({Mode::Int8}).module).outputs)
      for (const Energy &sample : output.closeness.bySample())
        all.push_back(std::min(sample.decibels(), kHarmless + kChance));
    return all;
  };
  const std::vector<double> clipped = decibels();
  if (llvm::all_of(clipped, [](double sqnr) { return sqnr >= kHarmless; }))
    return;
  Recipe unclipped = recipe;
  unclipped.methods.clipRanges = false;
  ranges.emplace(prepared, calibration, unclipped);
  if (std::ranges::equal(clipped, decibels(), [](double a, double b) { return a >= b - kChance; }))
    ranges.emplace(prepared, calibration, recipe);
}

Quantized Quantizer::apply(const Recipe &recipe) {
  return translate(prepared, recipe, target, *ranges, *weights);
}

std::vector<Blocker> floatBlockers(const Quantized &quantized) {
  std::vector<Blocker> blockers;
  for (const auto &[op, outcome] : quantized.outcomes)
    if (outcome.mode == Mode::Float && !isa<ShapeOp>(op) &&
        (op->getNumRegions() == 0 || isa<CompositeOp>(op)))
      blockers.push_back(
          {layerOf(op).str(),
           cat(describe(op), ": --integer-only cannot be met, as ", explain(outcome.obstacle))});
  // Floats of other widths, and what was dequantized in the source, are no outcome of the recipe.
  ModuleOp module = *quantized.module;
  if (blockers.empty())
    module.walk([&](Operation *op) {
      auto isReal = [](Value x) {
        return findDType(x.getType()) && isFloat(realOf(dtypeOf(x))) && !isConstant(x);
      };
      if (!isConstant(op) && !op->getParentOfType<CompositeOp>() &&
          !isa<QuantizeOp, DequantizeOp, ShapeOp, mlir::func::ReturnOp>(op) &&
          (llvm::any_of(op->getOperands(), isReal) || llvm::any_of(op->getResults(), isReal)))
        blockers.push_back(
            {layerOf(op).str(),
             cat(describe(op), ": --integer-only cannot be met, as it computes on floats")});
    });
  return blockers;
}

StringRef explain(Outcome::Obstacle obstacle) {
  switch (obstacle) {
  case Outcome::Obstacle::FewWeights:
    return "it has fewer weights than --min-elements";
  case Outcome::Obstacle::NoForm:
    return "the target has no quantized form of it";
  case Outcome::Obstacle::NoRange:
    return "no calibration sample reached it, or its values reach 1e9";
  case Outcome::Obstacle::ComparedRange:
    return "integer comparisons need a calibrated range that is from 1 to 255 wide";
  case Outcome::Obstacle::NoWeights:
    return "its constant is neither a layer's weights nor a table";
  case Outcome::Obstacle::Cost:
    return "its integer form would leave the fast delegate";
  default:
    return "the recipe or its neighbours leave it float";
  }
}

} // namespace lathe::quant
