#include "Quantize/Ranges.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Functions.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/Elementwise.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// 16 bits can spare some range for values that calibration did not see.
constexpr float kHeadroom = 1.5;

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval clampedTo(Interval range, Interval bounds) {
  return {std::clamp(range.low, bounds.low, bounds.high),
          std::clamp(range.high, bounds.low, bounds.high)};
}

bool isEndless(Interval range) { return std::max(-range.low, range.high) >= kEndless; }

std::optional<Interval> rangeOfConstant(Value value) {
  if (!isConstant(value) || elementsOf(value) == 0)
    return std::nullopt;
  const Tensor values = constantValue(value);
  const auto [low, high] = std::ranges::minmax(values.values<float>());
  return std::isfinite(low) && std::isfinite(high) ? std::optional(Interval{low, high})
                                                   : std::nullopt;
}

/// Whether clipping the op's operand has the same effect as clipping its results.
bool passesOn(Operation *op) {
  return onlyMovesElements(op) ? !isa<TopKOp, ArgReduceOp, ShapeOp>(op)
                               : isa<PoolOp>(op) && cast<PoolOp>(op).getKind() == Reduction::Max &&
                                     activationOf(op) == Activation::None;
}

/// Whether the use turns on which values are largest, or magnifies errors at the range's ends.
bool forbidsClipping(Operation *user) {
  auto unary = dyn_cast<UnaryOp>(user);
  return isa<mlir::func::ReturnOp, SoftmaxOp, TopKOp, ArgReduceOp>(user) ||
         (unary && llvm::is_contained({Unary::Rsqrt, Unary::Log}, unary.getKind()));
}

/// The result of a loop or branch that a yield's operand, or a loop's operand, goes to.
Value placeOf(mlir::OpOperand &use) {
  Operation *op = use.getOwner();
  Operation *holder = isa<YieldOp>(op) ? op->getParentOp() : op;
  const bool carries = isa<WhileOp>(holder) || (holder != op && isa<IfOp>(holder));
  return carries && isFloat32(use.get()) ? holder->getResult(use.getOperandNumber()) : Value();
}

} // namespace

Ranges::Ranges(ModuleOp module, const CalibrationResult &calibration, const Recipe &recipe)
    : calibration(calibration), clips(recipe.methods.clipRanges),
      hasIntegerInputs(recipe.inputType != DType::F32) {
  llvm::StringMap<Values> held;
  module.walk([&](ReadVariableOp read) { held[read.getVariable()].push_back(read); });
  module.walk(
      [&](AssignVariableOp write) { held[write.getVariable()].push_back(write.getValue()); });
  for (const auto &entry : held)
    if (isFloat32(entry.second[0]))
      variables[entry.first()] = chooseForAll(entry.second);
  for (FuncOp function : signaturesOf(module))
    visit(function.front());
}

/// Users come before what they use.
void Ranges::visit(mlir::Block &block) {
  auto decide = [&](ValueRange values) {
    for (const Value value : values)
      if (isFloat32(value)) {
        const std::optional<Choice> choice = choose(value);
        choices[value] = choice;
      }
  };
  for (Operation &op : llvm::reverse(block)) {
    if (isConstant(&op))
      continue;
    decide(op.getResults());
    if (auto loop = dyn_cast<WhileOp>(op))
      for (auto [result, first, next] : llvm::zip(loop.getResults(), loop.getInitial(),
                                                  loop.getBody().front().back().getOperands()))
        if (isFloat32(result))
          choices[result] = chooseForAll({first, next, result});
    if (isa<WhileOp, IfOp>(op))
      for (mlir::Region &region : op.getRegions())
        visit(region.front());
  }
  if (auto loop = dyn_cast<WhileOp>(block.getParentOp()))
    for (auto [argument, result] : llvm::zip(block.getArguments(), loop.getResults()))
      choices[argument] = std::optional(choices.lookup(result));
  else
    decide(block.getArguments());
}

std::optional<Ranges::Choice> Ranges::chooseForAll(ValueRange values) const {
  Interval all{0, 0};
  bool seen = false;
  for (const Value value : values) {
    if (const std::optional<Quantization> trained = trainedRangeOf(value.getDefiningOp()))
      return Choice{*trained, spanning(rangeOf(*trained), DType::I16), true};
    if (const Summary *summary = calibration.find(value)) {
      all = hull(all, {summary->low, summary->high});
      seen = true;
    } else if (const std::optional<Interval> range = rangeOfConstant(value)) {
      all = hull(all, *range);
    }
  }
  if (!seen || isEndless(all))
    return std::nullopt;
  return Choice{spanning(all, DType::I8),
                spanning({all.low * kHeadroom, all.high * kHeadroom}, DType::I16)};
}

std::optional<Ranges::Choice> Ranges::wishOf(mlir::OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto write = dyn_cast<AssignVariableOp>(user))
    return variables.lookup(write.getVariable());
  if (const Value place = placeOf(use))
    return choices.lookup(place);
  const bool passes = trainedGridOf(user) || (passesOn(user) && user->getNumResults() == 1);
  return passes ? choices.lookup(user->getResult(0)) : std::nullopt;
}

Interval Ranges::neededBy(mlir::OpOperand &use) const {
  Operation *user = use.getOwner();
  if (auto unary = dyn_cast<UnaryOp>(user))
    return functionOf(unary.getKind()).needed;
  // Calibration has already left out the scores that are too low to matter.
  if (const Summary *scores = calibration.find(use.get());
      scores && isa<SoftmaxOp>(user) && !cast<SoftmaxOp>(user).getLog())
    return {.low = scores->low};
  if (passesOn(user)) {
    Interval needed = needs.lookup(user->getResult(0));
    for (const Value result : user->getResults())
      needed = hull(needed, needs.lookup(result));
    return needed;
  }
  if (user->getNumResults() != 1 || !matchBinary(user->getResult(0), Binary::Add))
    return {};
  // Below this, a mask hides its score whatever that is.
  const Value other = user->getOperand(1 - use.getOperandNumber());
  const Summary *addend = calibration.find(other);
  return addend ? Interval{.low = std::min(0.0F, needs.lookup(user->getResult(0)).low -
                                                     kHeadroom * std::max(addend->high, 0.0F))}
                : Interval();
}

std::optional<Ranges::Choice> Ranges::choose(Value value) {
  if (trainedGridOf(value.getDefiningOp()))
    return chooseForAll(value);
  Interval needed{0, 0};
  std::optional<Choice> wish;
  // What a few samples do beyond all others may be just what the model is there to find.
  bool mayClip = clips && !calibration.withOutliers.contains(value);
  bool isJoined = false;
  for (mlir::OpOperand &use : value.getUses()) {
    if (isa<ShapeOp>(use.getOwner()))
      continue;
    needed = hull(needed, neededBy(use));
    isJoined |= isa<ConcatOp, StackOp>(use.getOwner());
    mayClip = mayClip && !forbidsClipping(use.getOwner());
    if (const std::optional<Choice> found = wishOf(use); found && !(wish && wish->isTrained))
      wish = found;
  }
  needs[value] = needed;
  const Summary *summary = calibration.find(value);
  if (wish && wish->isTrained && (!summary || value.hasOneUse()))
    return wish;
  // Callers cast their numbers without a clamp, so one outside the range would wrap around.
  if (hasIntegerInputs && isa<mlir::BlockArgument>(value) &&
      isa<FuncOp>(value.getParentBlock()->getParentOp()))
    return chooseForAll(value);
  if (!summary || isEndless(clampedTo({summary->low, summary->high}, needed)))
    return std::nullopt;

  Function then;
  if (auto unary = value.hasOneUse() ? dyn_cast<UnaryOp>(*value.user_begin()) : nullptr)
    then = [kind = unary.getKind()](const Tensor &x) { return kernels::unary(kind, x); };
  const Interval own = mayClip && !summary->bins.empty()
                           ? leastErrorRange(*summary, needed, then)
                           : clampedTo({summary->low, summary->high}, needed);
  // Taking the user's range saves rounding twice, but other users must not suffer much from it. Nor
  // must a small part of a concatenation, which may yet be made in floats or 16 bits.
  const double bearable = !value.hasOneUse() ? 2 : isJoined ? 64 : kInfinity;
  if (wish && !(errorOver(*summary, rangeOf(wish->narrow)) > bearable * errorOver(*summary, own)))
    if (value.hasOneUse() || rangeOf(wish->wide).high >= summary->peak())
      return wish;
  return Choice{spanning(own, DType::I8),
                spanning(clampedTo({summary->low * kHeadroom, summary->high * kHeadroom}, needed),
                         DType::I16)};
}

bool Ranges::overflows(Value value) const {
  return calibration.find(value) && !choices.lookup(value);
}

bool Ranges::nearsZero(Value value) const {
  const Summary *summary = calibration.find(value);
  return summary && summary->low >= 0 && summary->low < summary->high / 128;
}

std::vector<size_t> Ranges::mostClippedSamples() const {
  std::map<size_t, float> losses;
  for (const auto &[value, extremes] : calibration.extremes) {
    const Summary *summary = calibration.find(value);
    const std::optional<Quantization> chosen = pick(choices.lookup(value), DType::I8);
    if (!summary || !chosen)
      continue;
    const Interval wanted = clampedTo({summary->low, summary->high}, neededOf(value));
    const Interval kept = rangeOf(*chosen);
    for (const auto [sample, lost] : {std::pair(extremes.lowest, kept.low - wanted.low),
                                      {extremes.highest, wanted.high - kept.high}})
      if (const float steps = lost / chosen->scale(); steps > 1)
        losses[sample] = std::max(losses[sample], steps);
  }
  std::vector<size_t> order;
  llvm::append_range(order, llvm::make_first_range(losses));
  std::ranges::sort(order, [&](size_t a, size_t b) { return losses[a] > losses[b]; });
  return order;
}

std::optional<Quantization> Ranges::pick(const std::optional<Choice> &choice, DType storage) {
  if (!choice)
    return std::nullopt;
  return storage == DType::I16 ? choice->wide : choice->narrow;
}

std::optional<Quantization> Ranges::of(Value value, DType storage) const {
  if (const std::optional<Interval> range = rangeOfConstant(value))
    return spanning(*range, storage);
  return pick(choices.lookup(value), storage);
}

std::optional<Quantization> Ranges::ofVariable(StringRef name, DType storage) const {
  return pick(variables.lookup(name), storage);
}

Quantization probabilities(DType storage) {
  return spanning({0, storage == DType::I16 ? 32767.0F / 32768 : 255.0F / 256}, storage);
}

std::optional<Quantization> fixedResultOf(Operation *op, DType storage, const TargetRules &target) {
  const std::optional<Interval> range =
      target.fixedRangeOf ? target.fixedRangeOf(op, storage) : std::nullopt;
  return range ? std::optional(spanning(*range, storage)) : std::nullopt;
}

std::optional<Quantization> trainedRangeOf(Operation *op) {
  const std::optional<TrainedGrid> grid = trainedGridOf(op);
  if (!grid)
    return std::nullopt;
  // A narrow range leaves out the lowest level. Any other begins there, so that int8 saturates.
  const int64_t first = grid->last == 254 ? -127 : -128;
  return Quantization{DType::I8,
                      INT8_MIN,
                      INT8_MAX,
                      {},
                      {static_cast<float>(*scalarValue(grid->scale))},
                      {first + std::lround(*scalarValue(grid->zero))}};
}

} // namespace lathe::quant
