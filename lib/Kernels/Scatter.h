#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Tensor.h"

namespace lathe::kernels {

/// As scatterNd, on a tensor whose elements nothing else shares.
void scatterInto(Tensor &target, const Tensor &indices, const Tensor &updates,
                 std::optional<Binary> combine, OutOfRange outOfRange);

} // namespace lathe::kernels
