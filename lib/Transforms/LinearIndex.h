#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

/// Integers that are `start + slope * counter`, with a slope of 0 or 1.
struct LinearIndex {
  /// Nothing unless `x` is such for each counter from 0 to `last`, which is positive. Clamps and
  /// tests that come out alike over that range do not matter.
  static std::optional<LinearIndex> of(Value x, Value counter, int64_t last);

  Shape start, slope;
};

} // namespace lathe::nn
