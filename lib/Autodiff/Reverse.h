// Reverse-mode differentiation of nn ops.
//
// A gradient is that of a real loss. For a complex z = x + iy it is dL/dx + i dL/dy, as in
// TensorFlow.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::autodiff {

/// Floats and complex numbers.
bool isDifferentiable(Value value);

/// The gradients by `sources`, given the gradients `seeds` of `targets`. `ops` are those between
/// them, in running order, and hold no lists; the builder must be after them. A gradient is null
/// where no path leads. Throws, naming each op on the way that has no gradient.
nn::Values backpropagate(nn::Builder &b, ArrayRef<Operation *> ops, ValueRange targets,
                         ValueRange seeds, ValueRange sources);

/// The same for all that comes before the builder in its block.
nn::Values backpropagate(nn::Builder &b, ValueRange targets, ValueRange seeds, ValueRange sources);

/// Zeros like `source` if `gradient` is null.
Value orZeros(nn::Builder &b, Value gradient, Value source);

} // namespace lathe::autodiff
