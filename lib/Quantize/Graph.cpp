#include "Quantize/Graph.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Support/Memory.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::quant {

using namespace nn;

bool isFloat32(Value value) { return value && mlir::getElementTypeOrSelf(value).isF32(); }

bool touchesFloats(Operation *op) {
  return llvm::any_of(op->getOperands(), isFloat32) || llvm::any_of(op->getResults(), isFloat32);
}

Layer weightedLayer(Operation *op) {
  const Layer layer(op);
  const bool fits = layer && isFloat32(layer.weights()) && isConstant(layer.weights()) &&
                    elementsOf(layer.weights()) > 0 &&
                    (!layer.bias() || isConstant(layer.bias())) && !isConstant(op);
  return fits ? layer : Layer(nullptr);
}

bool isDense(Operation *op) {
  auto matmul = dyn_cast<MatmulOp>(op);
  return matmul && weightedLayer(op) && rankOf(matmul.getWeights()) == 2 &&
         matmul.getTransposeWeights() && !matmul.getTransposeInput();
}

bool isLookup(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  return gather && !isConstant(op) && isConstant(gather.getInput()) && isFloat32(gather) &&
         elementsOf(gather.getInput()) > 0;
}

Value weightsOf(Operation *op) { return op->getOperand(Layer(op) ? 1 : 0); }

llvm::DenseSet<Operation *> opsBeforeLayers(ModuleOp module) {
  llvm::DenseSet<Operation *> found;
  module.walk([&](mlir::Block *block) {
    for (Operation &op : llvm::reverse(*block))
      if (weightedLayer(&op) ||
          llvm::any_of(op.getUsers(), [&](Operation *user) { return found.contains(user); }))
        found.insert(&op);
  });
  return found;
}

bool sharesScale(Operation *op) { return onlyMovesElements(op) || isa<PoolOp, ResizeOp>(op); }

bool isOption(mlir::OpOperand &operand) {
  Operation *op = operand.getOwner();
  if (isa<PadOp>(op))
    return operand.getOperandNumber() == 2 && uniformValue(operand.get()) == 0;
  auto binary = dyn_cast<BinaryOp>(op);
  return binary && binary.getKind() == Binary::Prelu && operand.getOperandNumber() == 1 &&
         scalarValue(operand.get());
}

size_t affordableRuns(ModuleOp module, double work, size_t least, size_t most) {
  constexpr double kWorkOfAnOp = 2e4;
  double each = 1;
  for (FuncOp function : signaturesOf(module)) {
    each += static_cast<double>(costsOf(function).multiplyAdds);
    function.walk([&](Operation *) { each += kWorkOfAnOp; });
  }
  return static_cast<size_t>(
      std::clamp(work / each, static_cast<double>(least), static_cast<double>(most)));
}

bool canKeepWeights(ModuleOp module) {
  int64_t most = 0;
  for (FuncOp function : signaturesOf(module)) {
    int64_t elements = 0;
    function.walk([&](Operation *op) { elements += Layer(op) ? elementsOf(weightsOf(op)) : 0; });
    most = std::max(most, elements);
  }
  return sizeof(float) * most < memoryLimit() / 4;
}

int64_t elementsOf(Value value) {
  return specOf(value).isStatic() ? elementCount(shapeOf(value)) : 0;
}

} // namespace lathe::quant
