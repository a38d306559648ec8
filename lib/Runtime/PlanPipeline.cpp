// A pipeline is one step, whose stages have plans of their own.
#include "Dialect/NN/IR/PipelineOps.h"
#include "Runtime/PlanCache.h"
#include "Runtime/Planner.h"

namespace lathe::nn {

Slots Planner::planPipeline(Operation *op, ArrayRef<Slot> in) {
  auto pipeline = cast<PipelineOp>(op);
  // In a box, an updated table is handed on without a copy.
  const size_t firstTable = op->getNumResults() - pipeline.getCombines().size();
  Slots results;
  for (auto [i, result] : llvm::enumerate(op->getResults()))
    results.push_back(i < firstTable ? allocateFor(result) : allocateBox());
  const SmallVector<Value> outer = capturedBy(op);
  auto run = [pipeline, outer, stages = std::make_shared<PlanCache>(executor, compiler),
              &program = program, &executor = executor](Inputs tensors) {
    auto runStage = [&](mlir::Region &region, Inputs given) {
      auto arguments = llvm::to_vector_of<const Tensor *>(llvm::make_pointer_range(given));
      llvm::append_range(arguments, llvm::make_pointer_range(tensors.take_back(outer.size())));
      Plan *plan = stages->find(region.front(), arguments);
      if (!plan) {
        const std::lock_guard guard(program.lock);
        plan = &stages->add(program, region.front(), outer, arguments);
      }
      Tensors kept;
      for (const Tensor &result : stages->run(*plan, arguments, {executor.deadline}))
        kept.push_back(owned(result));
      return kept;
    };
    return runPipeline(pipeline, tensors.drop_back(outer.size()), runStage);
  };
  emitOnTensors(in, outer, results, false, run);
  return results;
}

} // namespace lathe::nn
