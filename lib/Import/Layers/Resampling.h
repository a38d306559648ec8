// Resizing and sampling of channels-first tensors.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

enum class Filter : uint8_t { Nearest, Linear, Cubic };

struct Resampling {
  /// Where the result's position i lies in the input.
  enum class Coordinates : uint8_t {
    HalfPixel,
    /// The same, but a result of one element reads position 0.
    HalfPixelOrFirst,
    /// Centred, though the length was rounded.
    Symmetric,
    Corners,
    Asymmetric,
    /// (i + 0.5) / scale
    Shifted,
    /// Between the axis's `from` and `to`, as parts of its length.
    Box
  };
  enum class Rounding : uint8_t { Floor, Ceil, HalfDown, HalfUp };

  Filter filter = Filter::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::Floor;
  double cubicCoefficient = -0.75;
  bool antialiases = false;
  /// Whether positions outside get no weight, as opposed to the edge's value.
  bool excludesOutside = false;
  /// For a box that reaches outside.
  double outside = 0;
};

struct ResizedAxis {
  int64_t axis;
  /// An int32 scalar.
  Value length;
  /// A float32 scalar, or null for the new length over the old.
  Value scale;
  Value from, to;
};

/// floor(length * scale), from an int32 and a float32 scalar.
Value scaledLength(Builder &b, Value length, Value scale);
Value resample(Builder &b, Value x, ArrayRef<ResizedAxis> axes, const Resampling &how);

enum class Border : uint8_t { Zeros, Edge, Reflection };
struct Sampling {
  Filter filter = Filter::Linear;
  Border border = Border::Zeros;
  bool alignsCorners = false;
};
/// [batch, points, channels] from [batch, channels, spatial...]. `coordinates` has [batch, points]
/// for each spatial axis, in pixels.
Value sampleAt(Builder &b, Value x, ArrayRef<Expr> coordinates, const Sampling &how);
/// `grid` is [batch, places..., axes], from -1 to 1, with the last spatial axis first.
Value sampleGrid(Builder &b, Value x, Value grid, const Sampling &how);
/// Such a grid from matrices [batch, axes, axes + 1], for the int32 vector of spatial sizes.
Value affineGrid(Builder &b, Value matrices, Value size, bool alignsCorners);

/// The mean of `samples` squared points in each cell of a grid of `size` over each region.
/// `corners` is [regions, 4], x before y, and `images` says which image of the batch each lies in.
/// With no `samples`, a cell gets one for each pixel that it spans.
Value alignRegions(Builder &b, Value x, Value corners, Value images, Dims size, int64_t samples,
                   bool mayBeTiny);

} // namespace lathe::nn
