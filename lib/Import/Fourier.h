#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// The transform of real `x` over its last `lengths.size()` axes, each first cut or padded with
/// zeros to its length. Only the first half of the last axis is kept.
Value realFourier(Builder &b, Value x, Dims lengths);
/// Its inverse, which gives real numbers of those lengths.
Value inverseRealFourier(Builder &b, Value spectrum, Dims lengths);
/// The same two for an int32 vector of lengths, which need not be constant.
Value realFourier(Builder &b, Value x, Value lengths);
Value inverseRealFourier(Builder &b, Value spectrum, Value lengths);
/// The transform of complex `x` over its last `rank` axes.
Value complexFourier(Builder &b, Value x, int64_t rank, bool inverse);

} // namespace lathe::nn
