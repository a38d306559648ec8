#pragma once

#include "Import/Node.h"

namespace lathe::hlo {

/// Whether a StableHLO value is sure to be lowered to one of its shape. A broadcast may be left to
/// its users, and a scalar may stand for a whole tensor.
bool keepsItsShape(Value source);
/// Runs an elementwise lowering on what its operands are broadcasts of, since nn broadcasts.
nn::Values lowerBeforeBroadcasts(nn::Builder &b, nn::Node &n, nn::Lowering lowering);
using Samples = llvm::DenseMap<Value, Tensor>;
/// What `y` is, given the values in `known`, which gains those on the way. No tensor if `y` depends
/// on anything else, or on more than `mostOps` ops.
Tensor evaluateOn(Value y, Samples &known, size_t mostOps);

/// Null unless the quotient is 1 / (1 + exp(-x)).
Value raiseLogistic(nn::Builder &b, Value one, Value divisor);
/// JAX spells erfc with polynomials. Null unless `y` has their form and erfc's values.
Value raiseErfc(nn::Builder &b, Value y);

} // namespace lathe::hlo
