// Kernels for 16-bit activations.
#pragma once

#include "Kernels/Quantized.h"

namespace lathe::kernels {

/// `kind`, which is Rsqrt, Exp or Log, as LiteRT computes it on int16: by straight lines between
/// 513 points. That is far from exact where the function bends sharply.
Tensor interpolated(Unary kind, const Tensor &stored, const Quantization &from,
                    const Quantization &to);

/// A softmax over the last axis as LiteRT computes it on int16, whose numbers have that `scale`. No
/// score counts as more than 10 below the largest, so even a masked one keeps a step or two.
Tensor softmaxByTables(const Tensor &stored, double scale);

/// The exact int64 result of a product of int32 tensors that sums `terms` terms. It cuts the
/// numbers into digits so short that `product`, a fast float32 kernel, makes no rounding error.
Tensor productByDigits(const Tensor &a, const Tensor &b, int64_t terms,
                       function_ref<Tensor(const Tensor &, const Tensor &)> product);

} // namespace lathe::kernels
