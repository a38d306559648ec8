#include "Runtime/Program.h"

#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Expression.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"

namespace lathe::nn {
Program::Program(mlir::OwningOpRef<ModuleOp> module) : owned(std::move(module)) {
  readsVariables =
      owned->walk([](ReadVariableOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

Tensor Program::valueOf(Value fixed) {
  if (!values.contains(fixed))
    values.try_emplace(
        fixed, evaluateExpression(fixed, [&](Value value) { return values.lookup(value); }));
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
    use({constantValue(weights), bias ? constantValue(bias) : Tensor()});
    releaseConstant(weights);
  };
  return store;
}

} // namespace lathe::nn
