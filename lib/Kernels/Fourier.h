#pragma once

#include "Tensor/Tensor.h"

namespace lathe::kernels {

/// The Fourier transform over the last two axes of real `x`, without the redundant half of the
/// last.
Tensor realFourier2d(const Tensor &x, const Spec &result);

} // namespace lathe::kernels
