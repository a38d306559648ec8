// Scaled dot-product attention and rotary embedding, in forms that stay on XNNPACK and the GPU.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

/// [batch, length, heads * width] as [batch, heads, length, width], and back.
Value splitHeads(Builder &b, Value x, int64_t heads);
Value joinHeads(Builder &b, Value x);

/// What to add to scores of `dtype`: a mask of floats itself, and for bools 0 where true, else
/// -inf.
Value biasOfMask(Builder &b, Value mask, DType dtype);
/// softmax(scores + bias), but zeros for a row in which all of `bias` is -inf. The rows are found
/// from `bias` alone, so layers share that work, and their own ops need no select.
Value softmaxUnderMask(Builder &b, Value scores, Value bias);

struct Attention {
  /// [..., heads, length, width]. There may be fewer heads of keys and values than of queries.
  Value queries, keys, values;
  /// Null, or floats that broadcast to the scores.
  Value bias;
  /// By default 1 / sqrt(width).
  std::optional<double> scale;
  /// If positive, scores become cap * tanh(scores / cap).
  double softCap = 0;
  /// Whether `values` is [..., width, length].
  bool areValuesTransposed = false;
  /// Whether `bias` leaves each row a finite score, so that no row needs a guard.
  bool isBiasFinite = false;

  void addMask(Builder &b, Value mask);
  /// Query i sees the keys from i + offset - before to i + offset + after. A negative bound is
  /// none.
  void addWindow(Builder &b, Value offset, int64_t before, int64_t after);
};

struct Attended {
  Value output, scores, capped, probabilities;
};
Attended attend(Builder &b, const Attention &attention);

/// Turns pairs among the first elements of the last axis, two for each element of `cosines`. A pair
/// is two neighbours, or else one element from each half.
Value rotate(Builder &b, Value x, Value cosines, Value sines, bool pairsNeighbours);

} // namespace lathe::nn
