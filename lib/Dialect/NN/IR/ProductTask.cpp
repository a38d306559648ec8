#include "Dialect/NN/IR/ProductTask.h"

#include "Dialect/NN/IR/LayerOps.h"

namespace lathe::nn {

std::optional<unsigned> biasOperandOf(Operation *op) {
  const unsigned place = isa<TransposeConvOp>(op) ? 3 : 2;
  return place < op->getNumOperands() ? std::optional(place) : std::nullopt;
}

int64_t channelAxisOf(Operation *op, int64_t weightsRank) {
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return weightsRank - (matmul.getTransposeWeights() ? 2 : 1);
  return isa<DepthwiseConvOp>(op) ? weightsRank - 1 : 0;
}

kernels::Window windowOf(Operation *conv, Dims image, Dims weights) {
  auto sizes = [&](StringRef name) { return conv->getAttrOfType<mlir::DenseI64ArrayAttr>(name); };
  return {kernels::spatial(image), kernels::spatial(weights), sizes("strides"), sizes("dilations"),
          parseKind<Padding>(conv->getAttrOfType<mlir::StringAttr>("padding"))};
}

kernels::Task productTask(Operation *op, kernels::Product product, Dims resultShape) {
  if (product.input.size() == 0 || product.weights.size() == 0 || elementCount(resultShape) == 0)
    return {};
  const Dims weights = product.weights.shape;
  if (isa<ConvOp>(op))
    return kernels::convTask(product, windowOf(op, product.input.shape, weights));
  if (isa<DepthwiseConvOp>(op))
    return kernels::depthwiseTask(product, windowOf(op, product.input.shape, weights));
  if (isa<TransposeConvOp>(op))
    return kernels::transposeConvTask(product, windowOf(op, resultShape, weights));
  auto matmul = cast<MatmulOp>(op);
  if (matmul.getTransposeInput())
    product.input = product.input.withLastAxesSwapped();
  if (matmul.getTransposeWeights())
    product.weights = product.weights.withLastAxesSwapped();
  return kernels::matmulTask(product);
}

} // namespace lathe::nn
