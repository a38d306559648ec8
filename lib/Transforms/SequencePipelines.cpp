#include "Dialect/NN/Build/Replay.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/PipelineOps.h"
#include "Transforms/Pipelining.h"

namespace lathe::nn {
namespace {

/// The values that the plain loop carries.
struct Carried {
  Values control;
  Values state;
  Values tables;
  /// The scatters that wait, oldest first. Each is whether there is one yet, and then indices and
  /// values for each table.
  Values queue;

  [[nodiscard]] Values flat() const {
    Values all;
    for (const Values *part : {&control, &state, &tables, &queue})
      all.append(*part);
    return all;
  }

  [[nodiscard]] Carried with(ValueRange flat) const {
    Carried parts = *this;
    for (Values *part : {&parts.control, &parts.state, &parts.tables, &parts.queue}) {
      *part = flat.take_front(part->size());
      flat = flat.drop_front(part->size());
    }
    return parts;
  }
};

/// Applies the oldest scatter, if there is one, and takes it off the queue.
void updateTables(Builder &b, PipelineOp op, Carried &now) {
  if (now.tables.empty())
    return;
  auto scatter = [&] {
    Values tables = now.tables;
    for (auto [i, table] : llvm::enumerate(tables))
      table = b.make<ScatterNdOp>(
          table, now.queue[2 * i + 1], now.queue[2 * i + 2], op.updatePolicy(i),
          op.combineOf(i) ? cast<mlir::StringAttr>(op.getCombines()[i]) : nullptr);
    return tables;
  };
  now.tables = b.branch(now.queue[0], scatter, [&] { return now.tables; });
  now.queue.erase(now.queue.begin(), now.queue.begin() + 1 + 2 * now.tables.size());
}

Carried makeIteration(Builder &b, PipelineOp op, Carried now) {
  const Values addressed = Replay(b, op.getAddress(), now.control).results;
  Values arguments = now.control;
  arguments.append(now.state);
  for (auto [i, source] : llvm::enumerate(op.getSources())) {
    const Value table =
        source < now.tables.size() ? now.tables[source] : Value(op.getTables()[source]);
    arguments.push_back(
        b.make<GatherOp>(table, addressed[now.control.size() + i], 0, 0, op.lookupPolicy(i)));
  }
  const Values computed = Replay(b, op.getDense(), arguments).results;
  now.control = ValueRange(addressed).take_front(now.control.size());
  now.state = ValueRange(computed).take_front(now.state.size());
  updateTables(b, op, now);
  if (!now.tables.empty()) {
    now.queue.push_back(b.scalar(DType::Bool, 1));
    llvm::append_range(now.queue, ValueRange(computed).drop_front(now.state.size()));
  }
  return now;
}

void sequence(PipelineOp op) {
  mlir::OpBuilder ops(op);
  Builder b(ops, op.getLoc());
  Carried start{ValueRange(op.getControl()), ValueRange(op.getState()),
                ValueRange(op.getTables()).take_front(op.getCombines().size())};
  for (int64_t slot = 0; slot < kUpdateDelay && !start.tables.empty(); ++slot) {
    start.queue.push_back(b.scalar(DType::Bool, 0));
    for (const Value operand :
         op.getDense().front().back().getOperands().drop_front(start.state.size())) {
      Shape shape = shapeOf(operand);
      llvm::replace(shape, kDynamic, int64_t{1});
      start.queue.push_back(b.fill(b.ints(shape), dtypeOf(operand), 0));
    }
  }
  Carried end = start.with(b.loop(
      start.flat(),
      [&](ValueRange now) {
        return Replay(b, op.getCondition(), start.with(now).control).results[0];
      },
      [&](ValueRange now) { return makeIteration(b, op, start.with(now)).flat(); }));
  while (!end.queue.empty())
    updateTables(b, op, end);
  op->replaceAllUsesWith(end.flat());
  op.erase();
}

} // namespace

void sequencePipelines(ModuleOp module) {
  SmallVector<PipelineOp> found;
  module.walk([&](PipelineOp op) { found.push_back(op); });
  llvm::for_each(found, sequence);
}

} // namespace lathe::nn
