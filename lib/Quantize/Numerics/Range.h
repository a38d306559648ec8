// From the values that a tensor took to its scale and zero point.
#pragma once

#include "Kernels/Quantized.h"
#include "Quantize/Numerics/Summary.h"

namespace lathe::quant {

using kernels::Quantization;

/// An elementwise function of float32 tensors.
using Function = std::function<Tensor(const Tensor &)>;

/// The range whose 256 levels give the least squared error, after `then` if that is given. Values
/// are first clamped to `needed`.
Interval leastErrorRange(const Summary &values, Interval needed, const Function &then = {});
/// The mean squared error of rounding to 256 levels over `range`.
double errorOver(const Summary &values, Interval range);

/// One scale for a tensor: int8 with a zero point, or int16 about zero.
Quantization spanning(Interval range, DType storage);
Interval rangeOf(const Quantization &quantization);

} // namespace lathe::quant
