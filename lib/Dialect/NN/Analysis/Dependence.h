#pragma once

#include "Dialect/NN/IR/Dialect.h"

namespace lathe::nn {

enum class Through : uint8_t {
  Anything,
  /// Not through a tensor's sizes alone.
  Elements,
  /// As a loop's values are before its first iteration.
  FirstIteration,
};

/// Whether an input of the function reaches `value`.
bool dependsOnInput(Value value, Through through);

} // namespace lathe::nn
