// Tells one checkpoint from another. A hash would not do: small constants are folded as a model is
// read, and their last bits depend on the CPU.
#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::quant {

struct WeightMoments {
  double count, sum, norm;
};
/// An entry for each float constant of several elements, in no order.
using Fingerprint = std::vector<WeightMoments>;

Fingerprint fingerprintOf(ModuleOp source);

/// Whether each has a weight of some size that the other lacks. Weights that only one of them has
/// are those of signatures that were left out.
bool contradict(const Fingerprint &a, const Fingerprint &b);

} // namespace lathe::quant
