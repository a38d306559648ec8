// Kernels trust that their operands' shapes and dtypes fit: the op's shape function has checked.
// Those under `plain` define the result; the others take a vector path where there is one.
#pragma once

#include "Kernels/Kinds.h"
#include "Kernels/Task.h"

namespace lathe::kernels {

/// The result's dtype. Throws if `kind` has no meaning for `operand`.
DType resultOf(Unary kind, DType operand);
DType resultOf(Binary kind, DType operands);

Tensor unary(Unary kind, const Tensor &x);
Tensor binary(Binary kind, const Tensor &a, const Tensor &b,
              Activation activation = Activation::None);
Tensor activate(Activation activation, const Tensor &x);
Tensor select(const Tensor &condition, const Tensor &onTrue, const Tensor &onFalse);

Task unaryTask(Unary kind, DType dtype, int64_t count);
/// The operands of these have the result's shape and any strides.
Task binaryTask(Binary kind, const View &a, const View &b, Activation activation);
Task selectTask(const View &condition, const View &onTrue, const View &onFalse);
Task castTask(const View &x, DType to);

namespace plain {
Tensor unary(Unary kind, const Tensor &x);
Tensor binary(Binary kind, const Tensor &a, const Tensor &b);
} // namespace plain

} // namespace lathe::kernels
