#include "Autodiff/Reverse.h"

#include "Autodiff/Rules.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

/// What a walk back through a region found, on its way to the outermost walk.
struct Blocked : Error {
  Blocked(const std::string &message, std::vector<Blocker> blockers)
      : Error(message), blockers(std::move(blockers)) {}
  std::vector<Blocker> blockers;
};

const Rules &allRules() {
  static const Rules table = [] {
    Rules rules;
    addElementwiseRules(rules);
    addLayerRules(rules);
    addMovementRules(rules);
    addReductionRules(rules);
    addRegionRules(rules);
    return rules;
  }();
  return table;
}

/// A gradient has the shape of its value, though its own op may not show that.
Value withSizesOf(Builder &b, Value gradient, Value value) {
  const Spec known = specOf(value);
  LATHE_CHECK(known.compatible(specOf(gradient)), "a gradient of ", specOf(gradient), " for ",
              known);
  if (known.meet(specOf(gradient)) == specOf(gradient))
    return gradient;
  gradient = b.reshape(gradient, known.isStatic() ? b.ints(known.dims()) : b.shape(gradient));
  gradient.setType(b.type(known.meet(specOf(gradient))));
  return gradient;
}

} // namespace

bool isDifferentiable(Value value) {
  const std::optional<DType> dtype = findDType(value.getType());
  return dtype && isFloat(realOf(*dtype));
}

Value orZeros(Builder &b, Value gradient, Value source) {
  return gradient ? gradient : b.fillLike(source, 0);
}

Value sumRepeats(Builder &b, Value x, int64_t axis, Value size) {
  const Value times = b.div(b.dim(x, axis), b.max(size, 1));
  const Value split =
      b.reshape(x, sizes(b, {sizesOf(b, x, 0, axis), times, size, sizesOf(b, x, axis + 1)}));
  return b.reduce(Reduction::Sum, split, axis);
}

void RuleContext::giveBroadcast(unsigned operand, Value gradient, int64_t ownAxes) {
  const Value input = x(operand);
  if (!hasRank(input) && llvm::all_of(op->getOperands(), [&](Value other) {
        return other == input || specOf(other).shape == Shape();
      }))
    return give(operand, gradient);
  const int64_t added = rankOf(y()) - rankOf(input);
  gradient = b.reduce(Reduction::Sum, gradient, iota(0, added));
  Shape ones;
  for (int64_t axis = 0; axis < rankOf(input) - ownAxes; ++axis) {
    const int64_t size = dimOf(input, axis);
    if (size == 1 && dimOf(y(), axis + added) != 1)
      ones.push_back(axis);
    else if (size == kDynamic && sizes.dim(input, axis) != sizes.dim(y(), axis + added))
      gradient = sumRepeats(b, gradient, axis, b.dim(input, axis));
  }
  give(operand, b.reduce(Reduction::Sum, gradient, ones, true));
}

Expr RuleContext::before(Activation activation) const {
  if (activation == Activation::None)
    return g();
  const Interval range = clampOf(activation);
  const Expr above = y() > range.low;
  return (range.high == kInfinity ? above : above & (y() < range.high)).choose(g(), 0.0);
}

void RuleContext::holomorphic(function_ref<void()> rule) {
  incoming[0] = conjugate(b, incoming[0]);
  rule();
  for (auto &[operand, gradient] : outgoing)
    gradient = conjugate(b, gradient);
}

void Rules::apply(RuleContext &s) const {
  const auto found = byOp.find(s.op->getName().getTypeID());
  if (found != byOp.end())
    return found->second(s);
  LATHE_REQUIRE(!isQuantizedFamily(s.op), "it has no gradient; use the float model");
  LATHE_REQUIRE(!isa<OpaqueOp>(s.op), "it has no gradient; define it with --op-library");
  fail("it has no gradient");
}

Values backpropagate(Builder &b, ArrayRef<Operation *> ops, ValueRange targets, ValueRange seeds,
                     ValueRange sources) {
  const llvm::SaveAndRestore callerLocation(b.location);
  const Activity activity(ops, sources);
  SizeAnalysis sizes;
  llvm::DenseMap<Value, Value> gradients;
  auto accumulate = [&](Value value, Value gradient) {
    if (!gradient || !activity.has(value) || !isDifferentiable(value))
      return;
    gradient = withSizesOf(b, gradient, value);
    const Value earlier = gradients.lookup(value);
    gradients[value] = earlier ? b.add(earlier, gradient) : gradient;
  };
  for (auto [target, seed] : llvm::zip(targets, seeds))
    accumulate(target, seed);

  std::vector<Blocker> blockers;
  llvm::DenseSet<Location> selecting;
  for (Operation *op : llvm::reverse(ops)) {
    if (isa<SelectOp>(op))
      selecting.insert(op->getLoc());
    RuleContext step{b, op, activity, sizes, selecting.contains(op->getLoc())};
    for (const Value result : op->getResults())
      step.incoming.push_back(llvm::is_contained(sources, result) ? Value()
                                                                  : gradients.lookup(result));
    if (llvm::all_of(step.incoming, [](Value gradient) { return !gradient; }))
      continue;
    b.location = op->getLoc();
    const size_t blockersBefore = blockers.size();
    try {
      allRules().apply(step);
      for (const auto &[operand, gradient] : step.outgoing)
        accumulate(operand, gradient);
    } catch (const Blocked &inner) {
      llvm::append_range(blockers, inner.blockers);
    } catch (const Error &error) {
      blockers.push_back({layerOf(op).str(), cat(describe(op), ": ", error.what())});
    }
    // The walk goes on, only to list the other blockers too.
    if (blockers.size() > blockersBefore)
      for (const Value operand : op->getOperands())
        if (isDifferentiable(operand))
          accumulate(operand, operand);
  }
  try {
    refuseIfBlocked(blockers);
  } catch (const Error &error) {
    throw Blocked(error.what(), std::move(blockers));
  }
  return ValueRange(
      llvm::map_to_vector(sources, [&](Value source) { return gradients.lookup(source); }));
}

Values backpropagate(Builder &b, ValueRange targets, ValueRange seeds, ValueRange sources) {
  const auto earlier = llvm::make_range(b.ops.getBlock()->begin(), b.ops.getInsertionPoint());
  return backpropagate(b, llvm::to_vector(llvm::make_pointer_range(earlier)), targets, seeds,
                       sources);
}

} // namespace lathe::autodiff
