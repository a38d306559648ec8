// The counter-based generators of TensorFlow and XLA, as integer arithmetic.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

/// An int64 scalar for the key, and the low and the high half of the counter.
struct PhiloxStream {
  Expr key, low, high;

  /// The stream from `blocks` on, which is int64 and not negative.
  [[nodiscard]] PhiloxStream skip(Expr blocks) const;
  /// The four words of Philox 4x32-10 at each of an int64 vector of places, as uint32 [count, 2,
  /// 2].
  [[nodiscard]] Value blocksAt(Expr places) const;
};

/// The first `count` blocks of Threefry 2x32-20, as uint32 [count, 2], for int64 scalars.
Value threefryBlocks(Expr key, Expr counter, Value count);

} // namespace lathe::nn
