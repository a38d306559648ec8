#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/PipelineOps.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Passes.h"
#include "Transforms/Pipelining.h"

namespace lathe::nn {
namespace {

/// Sorts a loop's values into control, which can run ahead, tables, and the dense work's state.
/// Throws the reason if the loop does not fit.
class Stages {
public:
  explicit Stages(WhileOp loop)
      : loop(loop), body(loop.getBody().front()), next(body.back().getOperands()) {
    LATHE_REQUIRE(
        mlir::isMemoryEffectFree(loop),
        "it holds a random op, an unknown op, or a variable that it cannot keep in a value");
    for (GatherOp gather : body.getOps<GatherOp>())
      if (isLookup(gather))
        lookups.push_back(gather);
    LATHE_REQUIRE(!lookups.empty(), "it looks up no rows in a table of floats");
    findUpdatedTables();
    findControl();
    chooseLookups();
  }

  void replaceLoop() {
    mlir::OpBuilder ops(loop);
    SmallVector<StringRef> lookupPolicies;
    SmallVector<StringRef> combines;
    SmallVector<StringRef> updatePolicies;
    llvm::SetVector<Value> tables;
    Values addressed = pick(next, control);
    Values computed = pick(next, state);
    Values denseInputs = pick(body.getArguments(), concatDims({control, state}));
    for (const int64_t i : updated) {
      auto scatter = next[i].getDefiningOp<ScatterNdOp>();
      tables.insert(body.getArgument(i));
      computed.append({scatter.getIndices(), scatter.getUpdates()});
      combines.push_back(scatter.getCombine() ? kindName(*scatter.getCombine()) : "");
      updatePolicies.push_back(kindName(scatter.getOutOfRange()));
    }
    Shape sources;
    for (GatherOp lookup : lookups) {
      tables.insert(lookup.getInput());
      sources.push_back(llvm::find(tables, lookup.getInput()) - tables.begin());
      lookupPolicies.push_back(kindName(lookup.getOutOfRange()));
      addressed.push_back(lookup.getIndices());
      denseInputs.push_back(lookup);
    }
    Values initialTables = pick(loop.getInitial(), updated);
    llvm::append_range(initialTables, tables.getArrayRef().drop_front(updated.size()));
    const Values results = pick(loop.getResults(), concatDims({control, state, updated}));
    auto pipeline = PipelineOp::create(
        ops, loop.getLoc(), ValueRange(results).getTypes(), pick(loop.getInitial(), control),
        pick(loop.getInitial(), state), initialTables, sources, ops.getStrArrayAttr(lookupPolicies),
        ops.getStrArrayAttr(combines), ops.getStrArrayAttr(updatePolicies));
    mlir::Block &test = loop.getCondition().front();
    extract(test, pick(test.getArguments(), control), test.back().getOperands(),
            pipeline.getCondition());
    extract(body, pick(body.getArguments(), control), addressed, pipeline.getAddress());
    extract(body, denseInputs, computed, pipeline.getDense());
    eraseDeadOps(pipeline);
    for (auto [before, after] : llvm::zip(Values(results), pipeline.getResults()))
      before.replaceAllUsesWith(after);
    loop.erase();
  }

private:
  static Values pick(ValueRange all, Dims places) {
    return ValueRange(llvm::map_to_vector(places, [&](int64_t i) { return all[i]; }));
  }

  /// Fills `target` with the ops of `block` that lead from `inputs` to `results`.
  static void extract(mlir::Block &block, ValueRange inputs, ValueRange results,
                      mlir::Region &target) {
    const Location location = block.getParentOp()->getLoc();
    mlir::OpBuilder ops(location.getContext());
    mlir::Block *stage = ops.createBlock(&target, {}, inputs.getTypes(),
                                         SmallVector<Location>(inputs.size(), location));
    mlir::IRMapping copies;
    copies.map(inputs, stage->getArguments());
    for (Operation &op : block.without_terminator())
      if (op.getNumResults() != 1 || !copies.contains(op.getResult(0)))
        ops.clone(op, copies);
    YieldOp::create(ops, location, llvm::map_to_vector(results, [&](Value v) {
                      return copies.lookupOrDefault(v);
                    }));
  }

  /// All that `seeds` lead to in `block`.
  static llvm::DenseSet<Value> downstreamOf(mlir::Block &block, ValueRange seeds) {
    llvm::SetVector<Value> reached(seeds.begin(), seeds.end());
    for (size_t i = 0; i < reached.size(); ++i)
      for (Operation *user : reached[i].getUsers())
        reached.insert_range(block.findAncestorOpInBlock(*user)->getResults());
    return {reached.begin(), reached.end()};
  }

  bool isLookup(GatherOp gather) {
    Value table = gather.getInput();
    const bool isComputedHere = table.getParentBlock() == &body && table.getDefiningOp();
    return !isComputedHere && hasRank(table) && hasRank(gather.getIndices()) &&
           isFloat(dtypeOf(table)) && rankOf(table) > 1 && rankOf(gather.getIndices()) > 0 &&
           resolveAxis(gather.getAxis(), rankOf(table)) == 0;
  }

  void findUpdatedTables() {
    for (const mlir::BlockArgument table : body.getArguments()) {
      const auto readers =
          llvm::count_if(lookups, [&](GatherOp g) { return g.getInput() == table; });
      if (readers == 0)
        continue;
      auto scatter = next[table.getArgNumber()].getDefiningOp<ScatterNdOp>();
      LATHE_REQUIRE(scatter && scatter.getInput() == table && scatter->hasOneUse() &&
                        table.getNumUses() == readers + 1,
                    "a table that changes must only be looked up, and then updated by one scatter");
      updated.push_back(table.getArgNumber());
    }
  }

  /// Control is what no looked-up row ever reaches.
  void findControl() {
    Values seeds = pick(body.getArguments(), updated);
    llvm::append_range(seeds, llvm::map_range(lookups, [](GatherOp g) -> Value { return g; }));
    for (size_t known = 0; known != seeds.size();) {
      known = seeds.size();
      late = downstreamOf(body, seeds);
      for (auto [argument, value] : llvm::zip(body.getArguments(), next))
        if (late.contains(value) && !late.contains(argument))
          seeds.push_back(argument);
    }
    mlir::Block &test = loop.getCondition().front();
    for (const int64_t i : iota(0, body.getNumArguments())) {
      const bool isLate = late.contains(body.getArgument(i));
      LATHE_REQUIRE(!isLate || test.getArgument(i).use_empty(),
                    "whether it goes on depends on the rows that it looks up");
      if (!llvm::is_contained(updated, i))
        (isLate ? state : control).push_back(i);
    }
  }

  /// A lookup in a fixed table that cannot run ahead is part of the dense work.
  void chooseLookups() {
    constexpr const char *kReason =
        "which rows it looks up depends on rows that it looked up before";
    for (GatherOp lookup : lookups)
      LATHE_REQUIRE(!late.contains(lookup.getIndices()) || !late.contains(lookup.getInput()),
                    kReason);
    llvm::erase_if(lookups, [&](GatherOp lookup) { return late.contains(lookup.getIndices()); });
    LATHE_REQUIRE(!lookups.empty(), kReason);
  }

  WhileOp loop;
  mlir::Block &body;
  ValueRange next;
  SmallVector<GatherOp> lookups;
  /// Places among the loop's values.
  Shape control, state, updated;
  /// The values of the body that have to wait for a lookup.
  llvm::DenseSet<Value> late;
};

} // namespace

void pipelineEmbeddings(ModuleOp module) {
  freezeVariables(module);
  lowerLists(module);
  simplifySizes(module);
  simplify(module);
  optimizeLoops(module);
  bool hasLoop = false;
  module.walk([&](WhileOp loop) {
    hasLoop = true;
    try {
      Stages(loop).replaceLoop();
    } catch (const Error &reason) {
      mlir::emitWarning(loop.getLoc(), cat("a loop was not pipelined: ", reason.what()));
    }
  });
  if (!hasLoop)
    mlir::emitWarning(mlir::UnknownLoc::get(module.getContext()),
                      "nothing was pipelined: the model has no loop");
}

} // namespace lathe::nn
