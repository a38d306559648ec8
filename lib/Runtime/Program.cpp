#include "Runtime/Program.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"

namespace lathe::nn {
namespace {

Tensor compute(Value fixed) {
  if (isConstant(fixed))
    return constantValue(fixed);
  Operation *op = fixed.getDefiningOp();
  return evaluate(op, llvm::map_to_vector(op->getOperands(),
                                          compute))[cast<mlir::OpResult>(fixed).getResultNumber()];
}

void release(Value fixed) {
  if (isConstant(fixed))
    releaseConstant(fixed);
  else
    llvm::for_each(fixed.getDefiningOp()->getOperands(), release);
}

} // namespace

Program::Program(mlir::OwningOpRef<ModuleOp> module) : owned(std::move(module)) {
  readsVariables =
      owned->walk([](ReadVariableOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

Tensor Program::valueOf(Value fixed) {
  if (!values.contains(fixed))
    values.try_emplace(fixed, compute(fixed));
  return values.at(fixed);
}

kernels::WeightStore &Program::weightsOf(Operation *op, Value weights, Value bias, bool inFloats) {
  kernels::WeightStore &store =
      stores[{op->getName().getAsOpaquePointer(), op->getAttrDictionary().getAsOpaquePointer(),
              weights.getAsOpaquePointer(), bias.getAsOpaquePointer(), inFloats ? this : nullptr}];
  if (auto dequantize = weights.getDefiningOp<DequantizeOp>();
      dequantize && isQuantized(dequantize.getInput()))
    weights = dequantize.getInput();
  if (inFloats && isQuantized(weights))
    store.quantization = quantizationOf(weights.getType());
  store.lend = [weights, bias](auto use) {
    use({compute(weights), bias ? compute(bias) : Tensor()});
    release(weights);
  };
  return store;
}

} // namespace lathe::nn
