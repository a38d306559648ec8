// Kernels that find and group elements by their values.
#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Tensor.h"

namespace lathe::kernels {

int64_t countNonzero(const Tensor &x);
/// int64 [count, rank]
Tensor nonzero(const Tensor &x);
/// The distinct elements, and the int32 position of each element among them. NaNs all differ.
Tensors unique(const Tensor &x);

/// The scalar that a segment without rows gets.
Tensor emptySegmentValue(Reduction kind, DType dtype);
Tensor segmentReduce(Reduction kind, const Tensor &x, const Tensor &ids, Dims resultShape);
/// The function that joins two results of a sum, a product, a max or a min.
Binary combinerOf(Reduction kind);

} // namespace lathe::kernels
