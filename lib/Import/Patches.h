// Sliding windows laid side by side, and the gradients of windowed ops, which follow from them.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/Build/Windows.h"

namespace lathe::nn {

/// The windows over an image of `shape`, a vector. Patches are [batch, places..., kernel...,
/// channels].
class Patches {
public:
  Patches(Builder &b, Value shape, const SlidingWindow &window);

  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(sources.size()); }
  /// With `outside` in the padding.
  [[nodiscard]] Value of(Value image, double outside = 0) const;

  // `gradient` is that of the windowed op's result. A convolution takes its channels in groups of
  // `width`, and its filter is [kernel..., width, groups, outputs of a group].
  [[nodiscard]] Value filterGradient(Value image, Value gradient, int64_t width) const;
  [[nodiscard]] Value imageGradient(Value filter, Value gradient) const;
  [[nodiscard]] Value meanGradient(Value gradient) const;
  /// The first largest element of a window takes all of its gradient.
  [[nodiscard]] Value maxGradient(Value image, Value gradient) const;

private:
  /// The image in which each pixel is the sum of its copies in `patches`.
  [[nodiscard]] Value spread(Value patches) const;
  /// [batch, places..., channels] with an axis of size 1 for each of the taps' axes.
  [[nodiscard]] Expr perWindow(Value x) const;
  /// `x` with its last axis split into groups.
  [[nodiscard]] Value grouped(Value x, int64_t groups) const;
  [[nodiscard]] Shape kernelAxes() const { return iota(rank() + 1, 2 * rank() + 1); }
  [[nodiscard]] Expr sizeOf(int64_t axis) const { return {b, b.gather(shape, b.index(axis))}; }
  /// From [batch, places0, taps0, places1, taps1, ..., channels].
  [[nodiscard]] Shape placesFirst() const;

  Builder &b;
  Value shape;
  /// For each axis, the input position under each [place, tap].
  SmallVector<Expr, 3> sources;
  /// Twice the most padding that each axis can need on one side.
  Shape most;
};

} // namespace lathe::nn
