#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// The elements of a short integer tensor, such as a shape that the graph computes, with kDynamic
/// for each that is not known. Nothing for any other value.
std::optional<Shape> partialInts(Value value);

/// Whether `value` is an int32 or int64 tensor of few elements, and of a known shape.
bool isShortIntegers(Value value);
/// How many of an op's first operands it only rearranges; the rest say how.
size_t movedOperands(Operation *op);

} // namespace lathe::nn
