#pragma once

#include "Tensor/DType.h"

namespace lathe {

/// Converts `count` elements that lie `step` apart, as Tensor::cast does.
using CastRun = void (*)(const void *in, int64_t step, void *out, int64_t count);

/// Throws unless both are numeric.
CastRun castRun(DType from, DType to);

} // namespace lathe
