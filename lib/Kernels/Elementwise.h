// Kernels trust that their operands' shapes and dtypes fit: the op's shape function has checked.
// Those under `plain` define the result; the others take a vector path where there is one.
#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Tensor.h"

namespace lathe::kernels {

/// The result's dtype. Throws if `kind` has no meaning for `operand`.
DType resultOf(Unary kind, DType operand);
DType resultOf(Binary kind, DType operands);

Tensor unary(Unary kind, const Tensor &x);
Tensor binary(Binary kind, const Tensor &a, const Tensor &b,
              Activation activation = Activation::None);
Tensor activate(Activation activation, const Tensor &x);
Tensor select(const Tensor &condition, const Tensor &onTrue, const Tensor &onFalse);

namespace plain {
Tensor unary(Unary kind, const Tensor &x);
Tensor binary(Binary kind, const Tensor &a, const Tensor &b);
} // namespace plain

} // namespace lathe::kernels
