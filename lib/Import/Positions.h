// Lowerings that several formats share, and that compare positions along an axis.
#pragma once

#include "Import/Node.h"

namespace lathe::nn {

/// (indices, depth, on, off), with axis.
Values lowerOneHot(Builder &b, Node &n);
/// (x, lengths), with seq_dim and batch_dim.
Values lowerReverseSequence(Builder &b, Node &n);
Value reverseSequence(Builder &b, Value x, Value lengths, int64_t batchAxis, int64_t axis);

} // namespace lathe::nn
