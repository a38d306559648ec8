#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// A tensor with a label for each axis.
struct Labelled {
  Value value;
  Shape labels;
};

/// Multiplies one or two tensors, summing over the labels that `result` lacks. A label that is
/// repeated within an operand takes its diagonal.
Value contract(Builder &b, ArrayRef<Labelled> operands, Dims result);

/// The same from an equation such as "...ij,jk->...ik".
Value einsum(Builder &b, StringRef equation, ValueRange operands);

} // namespace lathe::nn
