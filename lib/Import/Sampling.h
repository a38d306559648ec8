#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// Classes [batch, samples] drawn from `logits`, by numbers [batch, samples, 1] in [0, 1).
Value sampleClasses(Builder &b, Value logits, Value uniform, DType dtype);

} // namespace lathe::nn
