#include "NN/Transforms/Layer.h"

namespace lathe::nn {

Layer::Layer(Operation *op)
    : op(isa_and_nonnull<MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>(op) ? op : nullptr) {}

Value Layer::bias() const {
  return op->getNumOperands() > biasPosition() ? op->getOperand(biasPosition()) : Value();
}

Activation Layer::activation() const { return activationOf(op); }

int64_t Layer::channelAxis() const {
  const int64_t last = rankOf(weights()) - 1;
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return matmul.getTransposeWeights() ? last - 1 : last;
  return isa<DepthwiseConvOp>(op) ? last : 0;
}

Value Layer::rebuild(Builder &b, Value weights, Value bias, Activation activation) const {
  Values operands(op->getOperands().take_front(biasPosition()));
  operands[1] = weights;
  if (bias)
    operands.push_back(bias);
  return b.remake(op, operands, b.kind("activation", activation))[0];
}

Activation activationOf(Operation *op) {
  auto name = op->getAttrOfType<mlir::StringAttr>("activation");
  return name ? parseKind<Activation>(name) : Activation::None;
}

} // namespace lathe::nn
