#pragma once

#include "NN/IR/Dialect.h"

namespace lathe::nn {

/// The elements of a short integer tensor, such as a shape that the graph computes, with kDynamic
/// for each that is not known. Nothing for any other value.
std::optional<Shape> partialInts(Value value);

} // namespace lathe::nn
