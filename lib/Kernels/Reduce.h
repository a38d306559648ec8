// Kernels that combine or rank the elements along an axis. Axes are already in [0, rank).
#pragma once

#include "Kernels/Kinds.h"
#include "Kernels/Task.h"

namespace lathe::kernels {

/// The scalar that a reduction of nothing gives.
Tensor identityOf(Reduction kind, DType dtype);

/// The reduced axes stay, with size 1. An integer mean rounds toward zero.
Tensor reduce(Reduction kind, const Tensor &x, Dims axes);
/// The int64 position of the first largest (Max) or smallest (Min) element; the axis stays.
Tensor argReduce(Reduction kind, const Tensor &x, int64_t axis);
Tensor cumulativeSum(const Tensor &x, int64_t axis, bool exclusive, bool backward);
/// The k largest along the last axis, largest and then earliest first, and their int32 positions.
Tensors topK(const Tensor &x, int64_t k);

/// Over the last axis.
Tensor softmax(const Tensor &x);
Tensor logSoftmax(const Tensor &x);
/// (x - mean) / sqrt(variance + epsilon) over `axes`.
Tensor standardize(const Tensor &x, Dims axes, double epsilon);

Task reduceTask(Reduction kind, const View &x, Dims axes);
Task argReduceTask(Reduction kind, const View &x, int64_t axis);
/// These are for float32.
Task softmaxTask(int64_t rows, int64_t length);
/// Only over the last axes. Its second and third operands, which may be null, are a scale and a
/// shift for each element over those.
Task standardizeTask(Dims shape, Dims axes, double epsilon);

namespace plain {
Tensor softmax(const Tensor &x);
} // namespace plain

} // namespace lathe::kernels
