#include "Autodiff/Rules.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Quantization.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

/// Whether a change in `value` can be small. What is not understood might be.
bool isContinuous(Value value) {
  return !findDType(value.getType()) || isQuantized(value) || isDifferentiable(value) ||
         dtypeOf(value) == DType::Variant;
}

} // namespace

Activity::Activity(ArrayRef<Operation *> ops, ValueRange sources)
    : values(sources.begin(), sources.end()) {
  for (Operation *op : ops)
    visit(op);
}

void Activity::visit(Operation *op) {
  if (op->getNumRegions() > 0)
    return visitRegions(op);
  // A path through state or through a float's bits is followed too, to end in an error.
  auto variable =
      op->getAttrOfType<mlir::StringAttr>(isa<StateOp, SetStateOp>(op) ? "key" : "variable");
  const auto active = llvm::filter_to_vector(op->getOperands(), [&](Value v) { return has(v); });
  if (variable && !active.empty())
    variables.insert(variable.getValue());
  if (isa<ShapeOp>(op) || (active.empty() && !(variable && variables.contains(variable))))
    return;
  const bool keepsBits = isa<BitcastOp, OpaqueOp>(op) || !llvm::all_of(active, isContinuous);
  for (const Value result : op->getResults())
    if (isContinuous(result) || (keepsBits && isInteger(dtypeOf(result))))
      values.insert(result);
}

void Activity::visitRegions(Operation *op) {
  auto pass = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      if (has(source))
        values.insert(target);
  };
  const bool isLoop = isa<WhileOp>(op);
  size_t known = 0;
  do {
    known = values.size() + variables.size();
    for (mlir::Region &region : op->getRegions().drop_front(isLoop ? 1 : 0)) {
      pass(op->getOperands(), region.getArguments());
      for (Operation &inner : region.front().without_terminator())
        visit(&inner);
      pass(region.front().back().getOperands(), op->getResults());
      if (isLoop) {
        pass(op->getOperands(), op->getResults());
        pass(op->getResults(), region.getArguments());
      }
    }
  } while (isLoop && known != values.size() + variables.size());
}

} // namespace lathe::autodiff
