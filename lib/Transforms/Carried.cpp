#include "Transforms/Carried.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Module.h"

namespace lathe::nn {
namespace {

Operation *withResults(Operation *op, mlir::TypeRange types) {
  Operation *copy = mlir::OpBuilder(op).insert(
      Operation::create(op->getLoc(), op->getName(), types, op->getOperands(),
                        op->getAttrDictionary(), nullptr, {}, op->getNumRegions()));
  for (auto [region, source] : llvm::zip(copy->getRegions(), op->getRegions()))
    region.takeBody(source);
  return copy;
}

} // namespace

MutableArrayRef<mlir::Region> yieldingRegions(Operation *op) {
  return op->getRegions().drop_front(isa<WhileOp>(op) ? 1 : 0);
}

Value yielded(mlir::Region &region, unsigned position) {
  return region.front().back().getOperand(position);
}

bool isOutside(Value value, Operation *op) {
  return !op->isAncestor(value.getParentRegion()->getParentOp());
}

std::optional<double> stepOf(WhileOp loop, unsigned position) {
  BinaryOp next = matchBinary(yielded(loop.getBody(), position), Binary::Add);
  if (!next || next.getLhs() != loop.getBody().getArgument(position) ||
      specOf(next) != Spec{DType::I32, Shape()})
    return std::nullopt;
  return uniformValue(next.getRhs());
}

Operation *addCarried(Operation *op, Value initial, Type type) {
  Value passed = initial;
  if (isa<WhileOp>(op)) {
    op->insertOperands(op->getNumOperands(), initial);
    for (mlir::Region &region : op->getRegions())
      passed = region.addArgument(type, op->getLoc());
  }
  for (mlir::Region &region : yieldingRegions(op))
    region.front().back().insertOperands(op->getNumResults(), passed);
  SmallVector<Type> types(op->getResultTypes());
  types.push_back(type);
  Operation *copy = withResults(op, types);
  op->replaceAllUsesWith(copy->getResults().drop_back());
  op->erase();
  return copy;
}

Operation *dropCarried(Operation *op, const llvm::BitVector &dropped) {
  for (mlir::Region &region : yieldingRegions(op))
    region.front().back().eraseOperands(dropped);
  if (isa<WhileOp>(op)) {
    eraseDeadOps(op);
    op->eraseOperands(dropped);
    for (mlir::Region &region : op->getRegions())
      region.front().eraseArguments(dropped);
  }
  SmallVector<Value> kept;
  for (const mlir::OpResult result : op->getResults())
    if (!dropped[result.getResultNumber()])
      kept.push_back(result);
  Operation *copy = withResults(op, ValueRange(kept).getTypes());
  for (auto [before, after] : llvm::zip(kept, copy->getResults()))
    before.replaceAllUsesWith(after);
  op->erase();
  return copy;
}

} // namespace lathe::nn
