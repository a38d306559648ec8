#include "Dialect/NN/Build/Replay.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/Passes.h"
#include "Transforms/Recurrence/Iterations.h"
#include "Transforms/Recurrence/Recurrence.h"

namespace lathe::nn {
namespace {

/// Each operator takes room in a microcontroller's arena.
constexpr int64_t kMostOpsInAnIteration = 48;

bool isSmall(WhileOp loop) {
  int64_t count = 0;
  for (Operation &op : loop.getBody().front().without_terminator()) {
    if (op.getNumRegions() > 0)
      return false;
    count += isConstant(&op) ? 0 : 1;
  }
  return count <= kMostOpsInAnIteration;
}

/// gather(x, i) -> reshape(slice(x, i, 1)), for a constant i.
Values sliceAtConstant(Builder &b, GatherOp op) {
  const std::optional<Shape> indices = constantInts(op.getIndices());
  if (!indices || indices->size() != 1 || op.getBatchRank() != 0 || !specOf(op).isStatic() ||
      indices->front() < 0 || indices->front() >= dimOf(op.getInput(), op.getAxis()))
    return decline("it takes no single fixed row");
  return b.reshape(b.slice(op.getInput(), op.getAxis(), indices->front(), 1), shapeOf(op));
}

/// update(update(x, a, 0), b, 1) -> concat(a, b), where the updates fill all rows.
Values joinUpdates(Builder &b, UpdateSliceOp op) {
  if (!specOf(op).isStatic() || rankOf(op) == 0 || dimOf(op, 0) == 0)
    return decline("its sizes are not known");
  Shape row = shapeOf(op);
  Values rows(std::exchange(row[0], 1));
  for (UpdateSliceOp write = op; write; write = write.getInput().getDefiningOp<UpdateSliceOp>()) {
    const std::optional<Shape> starts = constantInts(write.getStarts());
    if (!starts || specOf(write.getUpdate()).shape != row)
      break;
    Value &slot = rows[std::clamp<int64_t>(starts->front(), 0, std::ssize(rows) - 1)];
    slot = slot ? slot : write.getUpdate();
  }
  return llvm::is_contained(rows, Value()) ? decline("not every row is written")
                                           : b.concat(rows, 0);
}

} // namespace

void unrollLoops(ModuleOp module, int64_t most) {
  bool changed = false;
  module.walk([&](WhileOp loop) {
    if (loop->getParentOfType<CompositeOp>() || !isSmall(loop) ||
        !llvm::all_of(loop.getCondition().front(), [](Operation &op) {
          return isa<YieldOp>(op) || mlir::isMemoryEffectFree(&op);
        }))
      return;
    const std::optional<Iterations> iterations = Iterations::of(loop, most);
    if (!iterations)
      return;
    mlir::OpBuilder ops(loop);
    Builder b(ops, loop.getLoc());
    Values values(loop.getInitial());
    for (int64_t i = 0; i < iterations->count(); ++i)
      values = Replay(b, loop.getBody(), values).results;
    loop->replaceAllUsesWith(values);
    loop.erase();
    changed = true;
  });
  if (!changed)
    return;
  Rules rules;
  rules.add<sliceAtConstant>();
  rules.add<joinUpdates>();
  rewrite(module, rules);
  optimizeForIntegers(module);
}

} // namespace lathe::nn
