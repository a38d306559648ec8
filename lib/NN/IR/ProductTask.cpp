#include "NN/IR/ProductTask.h"

#include "NN/IR/LayerOps.h"

namespace lathe::nn {

bool isProduct(Operation *op) {
  return isa<MatmulOp, ConvOp, DepthwiseConvOp, TransposeConvOp>(op);
}

std::optional<unsigned> biasOperandOf(Operation *op) {
  const unsigned place = isa<TransposeConvOp>(op) ? 3 : 2;
  return place < op->getNumOperands() ? std::optional(place) : std::nullopt;
}

int64_t channelAxisOf(Operation *op, int64_t weightsRank) {
  if (auto matmul = dyn_cast<MatmulOp>(op))
    return weightsRank - (matmul.getTransposeWeights() ? 2 : 1);
  return isa<DepthwiseConvOp>(op) ? weightsRank - 1 : 0;
}

kernels::Task productTask(Operation *op, kernels::Product product, Dims resultShape) {
  if (product.input.size() == 0 || product.weights.size() == 0 || elementCount(resultShape) == 0)
    return {};
  auto windowOf = [&](auto conv, Dims image) {
    return kernels::Window(kernels::spatial(image), kernels::spatial(product.weights.shape),
                           conv.getStrides(), conv.getDilations(), conv.getPadding());
  };
  if (auto conv = dyn_cast<ConvOp>(op))
    return kernels::convTask(product, windowOf(conv, product.input.shape));
  if (auto conv = dyn_cast<DepthwiseConvOp>(op))
    return kernels::depthwiseTask(product, windowOf(conv, product.input.shape));
  if (auto conv = dyn_cast<TransposeConvOp>(op))
    return kernels::transposeConvTask(product, windowOf(conv, resultShape));
  auto matmul = cast<MatmulOp>(op);
  if (matmul.getTransposeInput())
    product.input = product.input.withLastAxesSwapped();
  if (matmul.getTransposeWeights())
    product.weights = product.weights.withLastAxesSwapped();
  return kernels::matmulTask(product);
}

} // namespace lathe::nn
