// Inputs beyond the ordinary seeded ones, for what those leave untried.
#pragma once

#include "Verify/Samples.h"

namespace lathe {

/// More trials beside `ordinary`, which are of one signature: zeros, inputs that take the other
/// side of a branch or make no iteration of a loop, and inputs that move an output that was
/// constant.
std::vector<Trial> findProbes(ArrayRef<Trial> ordinary, const nn::ExecutorOptions &options);

/// Why `trials`, which are of one signature, prove nothing of one of its outputs, or "".
std::string whyUntelling(ArrayRef<Trial> trials);

} // namespace lathe
