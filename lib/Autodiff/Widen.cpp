#include "Autodiff/Widen.h"

#include "Autodiff/Reverse.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/SignalOps.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

bool isNarrow(Value value) {
  return isDifferentiable(value) && dtypeOf(value) != widest(dtypeOf(value));
}

Type widened(Value value) {
  return typeOf(value.getContext(), Spec{widest(dtypeOf(value)), specOf(value).shape});
}

bool keepsDTypes(Operation *op) {
  return isa<ConstantOp, BitcastOp, NonMaxSuppressionOp, DetectOp, OpaqueOp, RandomOp, StateOp,
             SetStateOp>(op) ||
         isQuantizedFamily(op);
}

/// Casts the operands to the types that they have now, and the results to wide ones.
void surroundWithCasts(Operation *op) {
  mlir::OpBuilder ops(op);
  auto castOf = [&](Value x, Type type) {
    auto made = CastOp::create(ops, op->getLoc(), type, x, dtypeOf(type));
    setPending(made, isConstant(x));
    return made;
  };
  for (mlir::OpOperand &operand : op->getOpOperands())
    if (isNarrow(operand.get()))
      operand.set(castOf(operand.get(), operand.get().getType()));
  ops.setInsertionPointAfter(op);
  for (Value result : op->getResults())
    if (isNarrow(result)) {
      CastOp wide = castOf(result, widened(result));
      result.replaceAllUsesExcept(wide, wide);
    }
}

} // namespace

DType widest(DType dtype) {
  if (isComplex(dtype))
    return DType::C128;
  return isFloat(dtype) ? DType::F64 : dtype;
}

void widenFloats(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  // Last first, so that each still sees its operands' own types.
  for (Operation *op : llvm::reverse(ops))
    if (keepsDTypes(op))
      surroundWithCasts(op);
  auto widen = [](ValueRange values) {
    for (Value value : values)
      if (isNarrow(value))
        value.setType(widened(value));
  };
  for (Operation *op : ops) {
    if (keepsDTypes(op))
      continue;
    widen(op->getResults());
    for (mlir::Region &region : op->getRegions())
      widen(region.getArguments());
    if (auto conversion = dyn_cast<CastOp>(op))
      conversion.setTo(widest(conversion.getTo()));
    if (auto function = dyn_cast<FuncOp>(op))
      updateFunctionType(function);
  }
}

} // namespace lathe::autodiff
