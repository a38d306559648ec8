// Branches, loops and composites. What a region computed is gone once it ends, so the way back
// computes it again; a loop keeps only the values with which each iteration began.
#include "Autodiff/Rules.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Lists.h"
#include "Dialect/NN/Build/Replay.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

void requireRepeatable(Operation *op) {
  LATHE_REQUIRE(mlir::isMemoryEffectFree(op), "it has no gradient, as it holds a random op, a "
                                              "variable or an unknown op; move that out of it");
}

bool needsGradient(const RuleContext &s, Value value) {
  return s.activity.has(value) && isDifferentiable(value);
}

/// The values from outside the op's regions that need gradients.
Values capturedSources(const RuleContext &s) {
  llvm::SetVector<Value> captured;
  // MLIR's own search takes only values of enclosing regions, which a draft does not have yet.
  for (mlir::Region &region : s.op->getRegions())
    region.walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        if (needsGradient(s, operand) &&
            !s.op->isAncestor(operand.getParentRegion()->getParentOp()))
          captured.insert(operand);
    });
  return ValueRange(captured.getArrayRef());
}

void giveEach(RuleContext &s, ValueRange values, ValueRange gradients) {
  for (auto [value, gradient] : llvm::zip(values, gradients))
    s.outgoing.emplace_back(value, gradient);
}

/// Training treats the rounding as if it were not there, within the grid's range.
void straightThrough(RuleContext &s, const TrainedGrid &grid) {
  // So that an end of the range is inside it, however it was rounded.
  constexpr double kSlack = 1e-3;
  const Expr level = s.x() / s.x().with(grid.scale) + s.x().with(grid.zero);
  s.give(
      0,
      ((level >= -kSlack) & (level <= static_cast<double>(grid.last) + kSlack)).choose(s.g(), 0.0));
}

void compositeRule(RuleContext &s, CompositeOp op) {
  if (const std::optional<TrainedGrid> grid = trainedGridOf(op))
    return straightThrough(s, *grid);
  llvm::SetVector<Value> sources;
  for (const Value input : op.getInputs())
    if (s.activity.has(input))
      sources.insert(input);
  // An unknown op in the body is named by the walk through it.
  if (!op.getBody().walk([](OpaqueOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
    requireRepeatable(op);
  const Replay body(s.b, op.getBody(), op.getInputs());
  giveEach(s, sources.getArrayRef(),
           backpropagate(s.b, body.ops, body.results, s.incoming, sources.getArrayRef()));
}

void branchRule(RuleContext &s, IfOp op) {
  requireRepeatable(op);
  const Values sources = capturedSources(s);
  auto through = [&](mlir::Region &region) {
    const Replay side(s.b, region, {});
    Values gradients = backpropagate(s.b, side.ops, side.results, s.incoming, sources);
    for (auto [gradient, source] : llvm::zip(gradients, sources))
      gradient = orZeros(s.b, gradient, source);
    return gradients;
  };
  giveEach(s, sources,
           s.b.branch(
               op.getCondition(), [&] { return through(op.getThenBranch()); },
               [&] { return through(op.getElseBranch()); }));
}

/// Has a loop that also records its values do the work of `op`. Returns a list for each value,
/// with an item for each iteration, and then the number of iterations.
Values recordIterations(Builder &b, WhileOp op) {
  const mlir::OpBuilder::InsertionGuard guard(b.ops);
  b.ops.setInsertionPoint(op);
  const size_t count = op->getNumResults();
  Values initial(op.getInitial());
  for (const Value value : op.getInitial())
    initial.push_back(makeList(b, dtypeOf(value), b.index(0)));
  initial.push_back(b.index(0));
  const Values last = b.loop(
      initial,
      [&](ValueRange now) {
        return Replay(b, op.getCondition(), now.take_front(count)).results[0];
      },
      [&](ValueRange now) {
        Values next = Replay(b, op.getBody(), now.take_front(count)).results;
        const Value iterations = b.add(now.back(), 1);
        for (size_t i = 0; i < count; ++i)
          next.push_back(
              writeList(b, resizeList(b, now[count + i], iterations, true), now.back(), now[i]));
        next.push_back(iterations);
        return next;
      });
  op->replaceAllUsesWith(ValueRange(last).take_front(count));
  return ValueRange(last).drop_front(count);
}

void loopRule(RuleContext &s, WhileOp op) {
  requireRepeatable(op);
  Builder &b = s.b;
  const auto carried = llvm::filter_to_vector(
      iota(0, op->getNumResults()), [&](int64_t i) { return needsGradient(s, op->getResult(i)); });
  auto pick = [&](ValueRange all) -> Values {
    return ValueRange(llvm::map_to_vector(carried, [&](int64_t i) { return all[i]; }));
  };
  // The way back carries the gradients of the loop's values, the sums for those from outside, and
  // the number of iterations that are left.
  const Values captured = capturedSources(s);
  Values initial;
  for (const int64_t i : carried)
    initial.push_back(s.g(i));
  for (const Value value : captured)
    initial.push_back(b.fillLike(value, 0));
  const Values records = recordIterations(b, op);
  initial.push_back(records.back());

  const Values first = b.loop(
      initial, [&](ValueRange now) { return b.less(0.0, now.back()); },
      [&](ValueRange now) {
        const Value iteration = b.sub(now.back(), 1);
        Values arguments;
        for (const Value record : llvm::drop_end(records))
          arguments.push_back(readList(b, record, iteration));
        const Replay body(b, op.getBody(), arguments);
        Values sources = pick(arguments);
        sources.append(captured);
        Values next =
            backpropagate(b, body.ops, pick(body.results), now.take_front(carried.size()), sources);
        for (auto [i, gradient] : llvm::enumerate(next)) {
          if (i < carried.size())
            gradient = orZeros(b, gradient, sources[i]);
          else
            gradient = gradient ? b.add(now[i], gradient) : now[i];
        }
        next.push_back(iteration);
        return next;
      });
  giveEach(s, pick(op.getInitial()), first);
  giveEach(s, captured, ValueRange(first).drop_front(carried.size()));
}

} // namespace

void addRegionRules(Rules &rules) {
  rules.add(compositeRule);
  rules.add(branchRule);
  rules.add(loopRule);
}

} // namespace lathe::autodiff
