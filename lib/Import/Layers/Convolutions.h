// Sliding windows over channels-first tensors, [batch, channels, spatial...], with padding of any
// size. Each stands between two transposes, which layout propagation takes out again.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

Value toChannelsLast(Builder &b, Value x);
Value toChannelsFirst(Builder &b, Value x);

struct PaddedWindow {
  /// As much as gives ceil(size / stride) places, with the odd one at the end or at the start.
  enum class Automatic : uint8_t { No, Upper, Lower };

  /// A list of one stands for every axis, and an empty one for the usual value.
  Shape kernelSize, strides, dilations, before, after;
  Automatic automatic = Automatic::No;
  /// Whether a last window that only starts inside counts too.
  bool roundsUp = false;

  /// With an entry for each of `rank` axes in every list.
  [[nodiscard]] PaddedWindow forRank(int64_t rank) const;
  [[nodiscard]] int64_t reach(size_t axis) const;
};

/// Weights are [outputs, inputs / groups, kernel...], and give the kernel size. `bias` may be null.
Value convolve(Builder &b, Value x, Value weights, Value bias, PaddedWindow window, int64_t groups);
/// Weights are [inputs, outputs / groups, kernel...]. The padding is taken off the result, so a
/// negative amount adds to it.
Value convolveTransposed(Builder &b, Value x, Value weights, Value bias, PaddedWindow window,
                         int64_t groups);

Value maxPool(Builder &b, Value x, const PaddedWindow &window);
/// Where each first maximum is, as an int32 row-major position in its channel.
Value maxPoolPositions(Builder &b, Value x, const PaddedWindow &window);
/// The sum of each window over `divisor`, or else over the number of elements that count.
Value meanPool(Builder &b, Value x, const PaddedWindow &window, bool countsPadding,
               std::optional<double> divisor = {});

/// [batch, channels * kernel elements, places], and the sum of such columns as an image.
Value imageToColumns(Builder &b, Value x, const PaddedWindow &window);
Value columnsToImage(Builder &b, Value columns, Dims imageSize, const PaddedWindow &window);

/// With `blocksFirst`, the channels run over the places in a block more slowly than over their own.
Value depthToSpace(Builder &b, Value x, int64_t block, bool blocksFirst);
Value spaceToDepth(Builder &b, Value x, int64_t block, bool blocksFirst);

} // namespace lathe::nn
