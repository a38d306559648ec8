#include "NN/IR/Module.h"
#include "NN/IR/Ops.h"
#include "NN/Transforms/Passes.h"
#include "llvm/ADT/MapVector.h"

namespace lathe::nn {

void freezeVariables(ModuleOp module) {
  FuncOp initializer = initializerOf(module);
  if (!initializer)
    return;
  struct Uses {
    SmallVector<AssignVariableOp, 1> writes;
    SmallVector<ReadVariableOp, 1> reads;
  };
  llvm::MapVector<StringRef, Uses> variables;
  module.walk([&](Operation *op) {
    if (auto write = dyn_cast<AssignVariableOp>(op))
      variables[write.getVariable()].writes.push_back(write);
    else if (auto read = dyn_cast<ReadVariableOp>(op))
      variables[read.getVariable()].reads.push_back(read);
  });

  for (auto &[name, uses] : variables) {
    if (uses.writes.size() != 1 || uses.writes[0]->getParentOp() != initializer)
      continue;
    auto initial = uses.writes[0].getValue().getDefiningOp<ConstantOp>();
    if (!initial)
      continue;
    for (ReadVariableOp read : uses.reads) {
      mlir::OpBuilder ops(read);
      read.replaceAllUsesWith(Builder(ops, read.getLoc()).constant(initial.getValue()));
      read.erase();
    }
    uses.writes[0].erase();
  }
  eraseDeadOps(initializer);
  if (initializer.front().without_terminator().empty())
    initializer.erase();
  for (const FuncOp function : module.getOps<FuncOp>())
    updateFunctionType(function);
}

} // namespace lathe::nn
