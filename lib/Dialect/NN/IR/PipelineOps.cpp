#include "Dialect/NN/IR/PipelineOps.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Kernels/BinaryKind.h"
#include "Kernels/Movement.h"
#include "Kernels/Scatter.h"
#include "Support/Parallel.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/PipelineOps.cpp.inc"

namespace lathe::nn {

void addPipelineFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/PipelineOps.cpp.inc"
      >();
}

namespace {

StringRef textAt(mlir::ArrayAttr texts, size_t i) {
  return cast<mlir::StringAttr>(texts[i]).getValue();
}

/// One iteration on its way through the stages.
struct Iteration {
  Tensors control;
  Tensors indices;
  Tensors rows;
  Tensors updates;
};

class Pipeline {
public:
  Pipeline(PipelineOp op, Inputs in, StageRunner runStage)
      : op(op), runStage(runStage), control(in.take_front(op.getControl().size())),
        state(in.slice(control.size(), op.getState().size())),
        tables(in.take_back(op.getTables().size())) {
    // One copy for the whole loop, which then updates it in place.
    for (Tensor &table : MutableArrayRef(tables).take_front(op.getCombines().size())) {
      const Tensor shared = std::exchange(table, Tensor(table.dtype(), table.shape()));
      llvm::copy(shared.raw(), table.mutableData<char>());
    }
  }

  Tensors run() {
    for (lookingUp = nextIteration(); lookingUp || computing || updating;) {
      // Only the first task runs a stage, and each of the others has a table to itself.
      parallelFor(1 + std::ssize(tables), 1, [&](int64_t task, int64_t) {
        if (task == 0)
          compute();
        else
          serve(task - 1);
      });
      updating = std::move(computing);
      computing = std::exchange(lookingUp, lookingUp ? nextIteration() : std::nullopt);
    }
    Tensors results = control;
    results.append(state);
    llvm::append_range(results, Inputs(tables).take_front(op.getCombines().size()));
    return results;
  }

private:
  std::optional<Iteration> nextIteration() {
    const Tensor holds = runStage(op.getCondition(), control)[0];
    LATHE_REQUIRE(holds.size() == 1, "a condition must be one bool, not ", holds.spec());
    if (!*holds.data<bool>())
      return std::nullopt;
    const Tensors addressed = runStage(op.getAddress(), control);
    const size_t count = control.size();
    return Iteration{std::exchange(control, Tensors(Inputs(addressed).take_front(count))),
                     Tensors(Inputs(addressed).drop_front(count)), Tensors(op.getSources().size())};
  }

  void compute() {
    if (!computing)
      return;
    Tensors arguments = computing->control;
    arguments.append(state);
    arguments.append(std::exchange(computing->rows, {}));
    const Tensors results = runStage(op.getDense(), arguments);
    computing->updates = Tensors(Inputs(results).drop_front(state.size()));
    state = Tensors(Inputs(results).take_front(state.size()));
  }

  /// The lookups go first, so what they see does not depend on timing.
  void serve(int64_t number) {
    Tensor &table = tables[number];
    for (auto [i, source] : llvm::enumerate(op.getSources())) {
      if (!lookingUp || source != number)
        continue;
      const Tensor &indices = lookingUp->indices[i];
      LATHE_REQUIRE(isInteger(indices.dtype()), "indices must be integers, not ", indices.dtype());
      lookingUp->rows[i] =
          kernels::gather(table, indices, 0, 0, op.lookupPolicy(i),
                          concatDims({indices.shape(), Dims(table.shape()).drop_front()}));
    }
    if (!updating || number >= op.getCombines().size())
      return;
    const Tensor &indices = updating->updates[2 * number];
    const Tensor &values = updating->updates[2 * number + 1];
    LATHE_REQUIRE(isInteger(indices.dtype()) && indices.dim(-1) <= table.rank(), "the indices ",
                  indices.spec(), " do not suit ", table.spec());
    const Spec expected{table.dtype(),
                        concatDims({Dims(indices.shape()).drop_back(),
                                    Dims(table.shape()).drop_front(indices.dim(-1))})};
    LATHE_REQUIRE(values.spec() == expected, "the updates are ", values.spec(), ", not ", expected);
    kernels::scatterInto(table, indices, values, op.combineOf(number), op.updatePolicy(number));
  }

  PipelineOp op;
  StageRunner runStage;
  Tensors control;
  Tensors state;
  Tensors tables;
  std::optional<Iteration> lookingUp;
  std::optional<Iteration> computing;
  std::optional<Iteration> updating;
};

} // namespace

OutOfRange PipelineOp::lookupPolicy(size_t lookup) {
  return parseKind<OutOfRange>(textAt(getLookupsOutOfRange(), lookup));
}

OutOfRange PipelineOp::updatePolicy(size_t table) {
  return parseKind<OutOfRange>(textAt(getUpdatesOutOfRange(), table));
}

std::optional<Binary> PipelineOp::combineOf(size_t table) {
  return findKind<Binary>(textAt(getCombines(), table));
}

mlir::LogicalResult PipelineOp::verifyRegions() {
  const size_t controls = getControl().size();
  const size_t states = getState().size();
  const size_t lookups = getSources().size();
  const size_t updates = getCombines().size();
  auto fits = [](mlir::Region &region, size_t takes, size_t gives) {
    return region.getNumArguments() == takes && !region.front().empty() &&
           isa<YieldOp>(region.front().back()) && region.front().back().getNumOperands() == gives;
  };
  if (fits(getCondition(), controls, 1) && fits(getAddress(), controls, controls + lookups) &&
      fits(getDense(), controls + states + lookups, states + 2 * updates) &&
      getNumResults() == controls + states + updates && updates <= getTables().size() &&
      getLookupsOutOfRange().size() == lookups && getUpdatesOutOfRange().size() == updates &&
      llvm::all_of(getSources(), [&](size_t table) { return table < getTables().size(); }))
    return mlir::success();
  return emitOpError("needs its regions and results to agree with its operands");
}

Tensors runPipeline(PipelineOp op, Inputs operands, StageRunner runStage) {
  return Pipeline(op, operands, runStage).run();
}

Tensors PipelineOp::execute(Inputs in, Runtime &runtime) {
  return runPipeline(*this, in, [&](mlir::Region &region, Inputs arguments) {
    return runtime.runRegion(region, arguments);
  });
}

} // namespace lathe::nn
