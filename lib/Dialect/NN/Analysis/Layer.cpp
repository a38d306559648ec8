#include "Dialect/NN/Analysis/Layer.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Expression.h"

namespace lathe::nn {

Layer::Layer(Operation *op) : op(isContraction(op) ? op : nullptr) {}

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

Values Layer::operandsWith(Value weights, Value bias) const {
  Values operands(op->getOperands().take_front(biasPosition()));
  operands[1] = weights;
  if (bias)
    operands.push_back(bias);
  return operands;
}

bool Layer::hasOwnWeights() const {
  return op && isConstant(weights()) && weights().hasOneUse() && dtypeOf(weights()) == DType::F32;
}

Value Layer::scaledWeights(Builder &b, Binary kind, Value vector) const {
  Shape along(rankOf(weights()) - channelAxis(), 1);
  along[0] = channels();
  return b.binary(kind, weights(), b.reshape(vector, along));
}

Value Layer::rebuild(Builder &b, Value weights, Value bias, Activation activation) const {
  return b.remake(op, operandsWith(weights, bias), b.kind("activation", activation))[0];
}

void Layer::setParameters(mlir::RewriterBase &rewriter, Value weights, Value bias) const {
  rewriter.modifyOpInPlace(op, [&] { op->setOperands(operandsWith(weights, bias)); });
}

Value addEpilogue(Builder &b, const Layer &layer, Value product) {
  return layer.bias() ? b.binary(Binary::Add, product, layer.bias(), layer.activation())
                      : b.activate(layer.activation(), product);
}

MatmulOp matchBareProduct(Value value) {
  auto op = matchSole<MatmulOp>(value);
  return op && !op.getBias() && op.getActivation() == Activation::None ? op : nullptr;
}

Value reversed(Builder &b, MatmulOp op) {
  return b.matmul(op.getWeights(), op.getInput(), !op.getTransposeWeights(),
                  !op.getTransposeInput());
}

Value withSwappedOperand(Builder &b, MatmulOp op, unsigned side, Value swapped) {
  Values operands(op->getOperands());
  operands[side] = swapped;
  const bool flipped = side == 0 ? op.getTransposeInput() : op.getTransposeWeights();
  return b.remake(op, operands,
                  b.ops.getNamedAttr(side == 0 ? "transpose_input" : "transpose_weights",
                                     b.ops.getBoolAttr(!flipped)))[0];
}

Value hoistConstant(Builder &b, Value constant) {
  Operation *here = &*b.ops.getInsertionPoint();
  for (Operation *op : llvm::filter_to_vector(expressionOf(constant), [&](Operation *part) {
         return part->getBlock() == here->getBlock() && here->isBeforeInBlock(part);
       }))
    op->moveBefore(here);
  return constant;
}

Activation activationOf(Operation *op) {
  auto name = op->getAttrOfType<mlir::StringAttr>("activation");
  return name ? parseKind<Activation>(name) : Activation::None;
}

} // namespace lathe::nn
