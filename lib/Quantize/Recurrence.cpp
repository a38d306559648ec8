#include "Quantize/Recurrence.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Quantize/Budget.h"
#include "Quantize/Graph.h"
#include "Quantize/Prepare.h"

namespace lathe::quant {
namespace {

using namespace nn;
using Ops = llvm::SetVector<Operation *>;

double peakOf(Value constant) {
  double peak = 0;
  for (const double number : constantValue(constant).toDoubles())
    peak = std::isfinite(number) ? std::max(peak, std::abs(number)) : kInfinity;
  return peak;
}

Value rounded(Builder &b, Value constant, const Quantization &numbers) {
  return b.constant(toAttribute(quantizedType(b.ops.getContext(), numbers, shapeOf(constant)),
                                kernels::quantize(constantValue(constant), numbers)));
}

/// The kernels take one scale for each matrix.
Quantization forWeights(Value weights, double leastScale) {
  const double scale = std::max({peakOf(weights) / INT8_MAX, leastScale, 1e-9});
  return {DType::I8, -INT8_MAX, INT8_MAX, {}, {static_cast<float>(scale)}, {0}};
}

/// With room for twice what was seen, within the scales that the kernels take.
Quantization forCell(float peak) {
  const int exponent = std::clamp(std::ilogb(std::max(peak, 0.25F)) + 2 - 15, -15, -9);
  return {DType::I16, INT16_MIN, INT16_MAX, {}, {std::ldexp(1.0F, exponent)}, {0}};
}

/// Adds the float ops that depend on one of `starts`, and that one of `ends` depends on.
void addBetween(ValueRange starts, ValueRange ends, Ops &found) {
  Ops later;
  for (const Value start : starts)
    later.insert_range(start.getUsers());
  for (size_t i = 0; i < later.size(); ++i)
    later.insert_range(later[i]->getUsers());
  llvm::SetVector<Value> needed(ends.begin(), ends.end());
  for (size_t i = 0; i < needed.size(); ++i)
    if (Operation *op = Value(needed[i]).getDefiningOp(); later.contains(op) && touchesFloats(op)) {
      found.insert(op);
      needed.insert_range(op->getOperands());
    }
}

/// A state goes round a loop, through a variable, or from one use of a layer's weights to the next.
std::vector<Rule> rulesForState(Quantizer &quantizer, const Recipe &recipe) {
  Ops ops;
  llvm::SetVector<StringRef> layers;
  llvm::StringMap<Values> reads;
  quantizer.prepared.walk([&](ReadVariableOp read) { reads[read.getVariable()].push_back(read); });
  quantizer.prepared.walk([&](Operation *op) {
    if (op->getParentOfType<CompositeOp>())
      return;
    Ops cycle;
    if (auto loop = dyn_cast<WhileOp>(op)) {
      mlir::Block &body = loop.getBody().front();
      addBetween(llvm::to_vector_of<Value>(llvm::make_filter_range(body.getArguments(), isFloat32)),
                 body.back().getOperands(), cycle);
    } else if (auto write = dyn_cast<AssignVariableOp>(op)) {
      addBetween(reads.lookup(write.getVariable()), write.getValue(), cycle);
    } else if (const ArrayRef<Operation *> tied = quantizer.weights->ties.of(op);
               tied.size() > 1 && op == tied.front() && weightedLayer(op)) {
      addBetween(op->getResults(), tied.back()->getResults(), cycle);
    }
    // A buffer of past inputs loses nothing by being handed on.
    if (llvm::all_of(cycle, onlyMovesElements))
      return;
    ops.insert_range(cycle);
    const auto variable = op->getAttrOfType<mlir::StringAttr>("variable");
    layers.insert(variable ? variable.getValue() : layerOf(op));
  });
  for (Operation *op : ops)
    layers.insert(layerOf(op));
  std::vector<Rule> rules;
  for (const StringRef layer : layers)
    if (recipe.modeOf(layer) == Mode::Int8)
      rules.push_back({layer.str(), Mode::Int16x8});
  return rules;
}

int64_t floatOpsIn(const Quantized &quantized) {
  return llvm::count_if(quantized.outcomes,
                        [](const auto &entry) { return entry.second.mode == Mode::Float; });
}

double worstSqnrOf(const Quantized &quantized, const Evaluator &evaluator) {
  double worst = Energy::kPerfect;
  for (const OutputQuality &output : evaluator.measure(*quantized.module).outputs)
    if (isJudged(output))
      worst = std::min(worst, output.closeness.sqnr().value_or(worst));
  return worst;
}

/// Whether the statistics know the target's forms of recurrent layers as well as the plain ones.
bool suitsForms(const Statistics &statistics, ModuleOp module, const TargetRules &target) {
  auto unknownTensors = [&](bool hasForms) {
    const mlir::OwningOpRef<ModuleOp> trial = module.clone();
    if (hasForms)
      target.prepareRecurrence(*trial);
    prepare(*trial, target, true);
    return llvm::count_if(keysOf(*trial),
                          [&](const auto &entry) { return !statistics.contains(entry.second); });
  };
  return unknownTensors(true) <= unknownTensors(false);
}

/// Statistics of a loop that was unrolled have a key for each step, of which the loop would find
/// only the first.
void refuseUnrolledStatistics(const Statistics &statistics, ModuleOp prepared) {
  const auto keys = keysOf(prepared);
  llvm::StringMap<int64_t> counts;
  for (const StringRef key : llvm::make_second_range(keys))
    ++counts[key.rsplit('|').first];
  for (const auto &[value, key] : keys) {
    const StringRef stem = StringRef(key).rsplit('|').first;
    Operation *op = value.getDefiningOp();
    LATHE_REQUIRE(!op || !op->getParentOfType<WhileOp>() || !weightedLayer(op) ||
                      !statistics.contains(cat(stem, "|", 2 * counts[stem] - 1)),
                  "the statistics have the loop of ", quote(layerOf(op)),
                  " unrolled; make them with the same --target and --max-unroll");
  }
}

} // namespace

void prepareWithRecurrence(ModuleOp module, const TargetRules &target,
                           const Statistics &statistics) {
  if (target.prepareRecurrence && (statistics.empty() || suitsForms(statistics, module, target)))
    target.prepareRecurrence(module);
  else if (target.prepareRecurrence)
    mlir::emitWarning(mlir::UnknownLoc::get(module.getContext()),
                      "recurrent layers are neither fused nor unrolled, as the statistics do not "
                      "have them so; make those again with the same --target and --max-unroll");
  prepare(module, target, true);
  if (!statistics.empty())
    refuseUnrolledStatistics(statistics, module);
}

Values buildIntegerLstm(QuantizedBuilder &d, Operation *op, DType storage) {
  Lstm lstm = lstmOf(op);
  const Summary *outputs = d.ranges.seen(op->getResult(0));
  const Summary *cell = op->getNumResults() > 1 ? d.ranges.seen(op->getResult(1)) : nullptr;
  if (!outputs || !cell || !std::isfinite(cell->peak()) ||
      !llvm::all_of(op->getOperands().drop_front(),
                    [](Value x) { return isConstant(x) && std::isfinite(peakOf(x)); }))
    return {};
  lstm.input = d.asIntegers(lstm.input, storage);
  if (!lstm.input)
    return {};
  const bool isWide = storage == DType::I16;
  const float inputScale = quantizationOf(lstm.input.getType()).scale();
  for (auto [input, state, bias] : llvm::zip(lstm.inputWeights, lstm.stateWeights, lstm.biases)) {
    // A tiny scale would make the bias overflow.
    const Quantization weights = forWeights(input, peakOf(bias) / inputScale * 0x1p-29);
    input = rounded(d.b, input, weights);
    state = rounded(d.b, state, forWeights(state, 0));
    bias = rounded(d.b, bias,
                   {isWide ? DType::I64 : DType::I32,
                    isWide ? INT64_MIN : INT32_MIN,
                    isWide ? INT64_MAX : INT32_MAX,
                    {},
                    {inputScale * weights.scale()},
                    {0}});
  }
  // The output is the state too, so it keeps its range whatever its users need.
  const Interval range =
      isWide ? Interval{-1, 1} : Interval{std::min(outputs->low, -0x1p-8F), outputs->high};
  lstm.stateTypes = {quantizedType(op->getContext(), spanning(range, storage), {}),
                     quantizedType(op->getContext(), forCell(cell->peak()), {})};
  return {makeLstm(d.b, lstm)[0], d.b.scalar(DType::F32, cell->peak())};
}

Recipe withWideState(Quantizer &quantizer, const Recipe &recipe, const Evaluator &evaluator) {
  constexpr double kGoodEnough = 35;
  constexpr double kClearGain = 3;
  const std::vector<Rule> rules = rulesForState(quantizer, recipe);
  if (rules.empty())
    return recipe;
  const Evaluator probes = evaluator.spread(affordableRuns(quantizer.prepared, 5e9, 4, 64));
  const Quantized narrow = quantizer.apply(recipe);
  const double before = worstSqnrOf(narrow, probes);
  if (before >= kGoodEnough)
    return recipe;
  const Recipe widened = recipe.with(rules);
  const Quantized wide = quantizer.apply(widened);
  return floatOpsIn(wide) <= floatOpsIn(narrow) && worstSqnrOf(wide, probes) >= before + kClearGain
             ? widened
             : recipe;
}

} // namespace lathe::quant
