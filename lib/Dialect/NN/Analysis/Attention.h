// How attention shows in a graph.
#pragma once

#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {

/// Whether `value` is a finite matrix product, perhaps scaled, rearranged or given a bias by
/// position.
bool isScores(Value value);

/// Whether it turns the product of two computed tensors, perhaps scaled and masked, into weights.
bool isAttention(SoftmaxOp softmax);

} // namespace lathe::nn
