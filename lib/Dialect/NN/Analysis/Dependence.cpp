#include "Dialect/NN/Analysis/Dependence.h"

#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {

bool dependsOnInput(Value value, Through through) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (auto argument = dyn_cast<mlir::BlockArgument>(reached[i])) {
      op = argument.getOwner()->getParentOp();
      if (isa<FuncOp>(op))
        return true;
      if (through == Through::FirstIteration && isa<WhileOp>(op)) {
        reached.insert(op->getOperand(argument.getArgNumber()));
        continue;
      }
    }
    if (through == Through::Elements && isa<ShapeOp>(op))
      continue;
    auto loop = dyn_cast<WhileOp>(op);
    if (!loop) {
      reached.insert_range(op->getOperands());
      for (mlir::Region &region : op->getRegions())
        reached.insert_range(region.front().back().getOperands());
      continue;
    }
    const unsigned place = isa<mlir::OpResult>(reached[i])
                               ? cast<mlir::OpResult>(reached[i]).getResultNumber()
                               : cast<mlir::BlockArgument>(reached[i]).getArgNumber();
    reached.insert(loop->getOperand(place));
    reached.insert(loop.getBody().front().back().getOperand(place));
    reached.insert(loop.getCondition().front().back().getOperand(0));
  }
  return false;
}

} // namespace lathe::nn
