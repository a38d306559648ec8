// TensorFlow's generator, Philox 4x32-10, as integer arithmetic.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::tf {

/// An int64 scalar for the key, and the low and the high half of the counter.
struct Stream {
  /// A seed is scrambled first, so that similar seeds give unrelated streams.
  static Stream ofSeed(nn::Builder &b, Value seed);

  /// The stream from `blocks` on, which is int64 and not negative.
  [[nodiscard]] Stream skip(nn::Expr blocks) const;
  /// The four words at each of an int64 vector of places, as uint32 [count, 2, 2].
  [[nodiscard]] Value blocksAt(nn::Expr places) const;

  nn::Expr key, low, high;
};

/// One of a vector of integers. A uint64 keeps its bits.
nn::Expr int64At(nn::Builder &b, Value vector, int64_t i);

} // namespace lathe::tf
