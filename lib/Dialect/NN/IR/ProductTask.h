#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Kernels/Products/Product.h"

namespace lathe::nn {

/// The place of a product's bias among its operands, if it has one.
std::optional<unsigned> biasOperandOf(Operation *op);
/// The axis of a product's weights that gives the result's channels.
int64_t channelAxisOf(Operation *op, int64_t weightsRank);
/// How a convolution of any kind slides over `image`.
kernels::Window windowOf(Operation *conv, Dims image, Dims weights);

/// The task of the product `op`, whose attributes `product` need not reflect yet, but for the
/// activation. The operands of a convolution are dense.
kernels::Task productTask(Operation *op, kernels::Product product, Dims resultShape);

} // namespace lathe::nn
