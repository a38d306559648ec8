// Resizing, and sampling between pixels.
#include "Import/Layers/Resampling.h"

#include "Import/Layers/Axes.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

Filter filterOf(Call &c, StringRef usual) {
  const StringRef mode = c.text("mode", usual);
  if (mode == "nearest")
    return Filter::Nearest;
  LATHE_REQUIRE(mode.ends_with("linear") || mode.ends_with("cubic"), "its mode ", quote(mode),
                " is not supported");
  return mode.ends_with("linear") ? Filter::Linear : Filter::Cubic;
}

Resampling resamplingOf(Call &c, bool isOld) {
  using enum Resampling::Rounding;
  if (isOld)
    return {filterOf(c, "nearest"), Resampling::Coordinates::Asymmetric};
  const size_t coordinates =
      c.choice("coordinate_transformation_mode",
               {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners",
                "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const size_t rounding =
      c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  return {filterOf(c, "nearest"),
          static_cast<Resampling::Coordinates>(coordinates),
          std::array{HalfDown, HalfUp, Floor, Ceil}[rounding],
          c.real("cubic_coeff_a", -0.75),
          c.flag("antialias"),
          c.flag("exclude_outside"),
          c.real("extrapolation_value", 0)};
}

/// One scale for all axes, so that the result fits inside its sizes or covers them.
void keepAspectRatio(Builder &b, Value x, MutableArrayRef<ResizedAxis> axes, Binary choose) {
  auto lengthOf = [&](const ResizedAxis &axis) {
    return Expr(b, b.dim(x, axis.axis)).as(DType::F32);
  };
  Value scale;
  for (const ResizedAxis &axis : axes) {
    const Value own = Expr(b, axis.length).as(DType::F32) / lengthOf(axis);
    scale = scale ? b.binary(choose, scale, own) : own;
  }
  for (ResizedAxis &axis : axes) {
    axis.scale = scale;
    axis.length = floor(lengthOf(axis) * Expr(b, scale) + 0.5).as(DType::I32);
  }
}

/// Upsample, and Resize in opset 10, take (x, scales); later ones take (x, box, scales, sizes).
Values lowerResize(Call &c) {
  Builder &b = c.b;
  const bool isOld = c.version() < 11 || c.node.op->getName().stripDialect() == "Upsample";
  const Resampling how = resamplingOf(c, isOld);
  auto filled = [&](size_t i) {
    return c.optional(i) && dimOf(c[i], 0) != 0 ? c[i].value : Value();
  };
  Value scales = filled(isOld ? 1 : 2);
  if (const auto listed = llvm::to_vector_of<double>(c.reals("scales")); !listed.empty())
    scales = b.constant(Tensor::ofDoubles(DType::F32, std::ssize(listed), listed));
  const Value lengths = isOld ? Value() : filled(3);
  const Value box = isOld ? Value() : filled(1);
  LATHE_REQUIRE((scales || lengths) && (box || how.coordinates != Resampling::Coordinates::Box),
                "it lacks its scales, its sizes or its box");
  const Shape named = c.has("axes") ? c.ints("axes") : iota(0, rankOf(c[0]));
  SmallVector<ResizedAxis> axes;
  for (int64_t i = 0; i < std::ssize(named); ++i) {
    ResizedAxis axis{resolveAxis(named[i], rankOf(c[0]))};
    if (how.coordinates == Resampling::Coordinates::Box) {
      axis.from = b.cast(elementOf(b, box, i), DType::F32);
      axis.to = b.cast(elementOf(b, box, i + std::ssize(named)), DType::F32);
    }
    const Expr before(b, b.dim(c[0], axis.axis));
    if (lengths) {
      axis.length = elementOf(b, narrowInts(b, lengths), i);
    } else {
      axis.scale = elementOf(b, scales, i);
      axis.length = scaledLength(b, before, axis.scale);
    }
    axes.push_back(axis);
  }
  if (const size_t policy =
          c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
      policy > 0 && lengths)
    keepAspectRatio(b, c[0], axes, policy == 1 ? Binary::Min : Binary::Max);
  return resample(b, c[0], axes, how);
}

/// The offsets are [batch, groups * kernel elements * axes, places...].
Values lowerDeformConv(Call &c) {
  Builder &b = c.b;
  const int64_t rank = rankOf(c[0]) - 2;
  PaddedWindow window = windowOf(c);
  LATHE_REQUIRE(rankOf(c[1]) == rank + 2 && isStatic(shapeOf(c[1])),
                "its weights do not suit its input");
  window.kernelSize = Shape(Dims(shapeOf(c[1])).drop_front(2));
  window = window.forRank(rank);
  const int64_t taps = elementCount(window.kernelSize);
  const int64_t groups = c.integer("offset_group", 1);
  const Value batch = b.dim(c[0], 0);
  const Value places = sizesOf(b, c[2], 2);
  const Value rows = b.mul(batch, b.index(groups));
  const Value offsets = reshapeAxes(b, c[2], 0, 2, {rows, taps, rank});
  const Value corners = coordinatesOf(b, countTo(b, b.index(taps)), b.ints(window.kernelSize));
  SmallVector<Expr> coordinates;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr offset(b, takeOne(b, offsets, 2, b.index(axis)));
    const Expr tap(b, alongAxis(b, takeOne(b, corners, 1, b.index(axis)), 1, rank + 2));
    const Expr usual =
        tap * static_cast<double>(window.dilations[axis]) +
        Expr(b, positionsAlong(b, offset, axis + 2)) * static_cast<double>(window.strides[axis]) -
        static_cast<double>(window.before[axis]);
    coordinates.emplace_back(b,
                             b.mergeAxes(offset + usual.as(dtypeOf(offset.value)), {1, rank + 1}));
  }
  Value sampled = sampleAt(b, reshapeAxes(b, c[0], 0, 2, {rows, -1}), coordinates, {});
  if (c.optional(4))
    sampled = b.mul(sampled, b.reshape(c[4], sizes(b, {rows, -1, 1})));
  const Value columns = b.reshape(b.transpose(sampled, {0, 2, 1}),
                                  sizes(b, {batch, b.mul(b.dim(c[0], 1), b.index(taps)), places}));
  const Value weights = withTrailingAxes(b, b.mergeAxes(c[1], {1, rank + 1}), rank + 2);
  return convolve(b, columns, weights, c.optional(3), {}, c.integer("group", 1));
}

Values lowerRoiAlign(Call &c) {
  Builder &b = c.b;
  const bool isCentred = c.text("coordinate_transformation_mode",
                                c.version() < 16 ? "" : "half_pixel") == "half_pixel";
  LATHE_REQUIRE(c.choice("mode", {"avg", "max"}) == 0, "only the mean of the samples is supported");
  const Value corners = c[1] * c.real("spatial_scale", 1) - (isCentred ? 0.5 : 0);
  return alignRegions(b, c[0], corners, narrowInts(b, c[2]),
                      {c.integer("output_height", 1), c.integer("output_width", 1)},
                      c.integer("sampling_ratio", 0), isCentred);
}

} // namespace

void addResamplingOps(Operators &rows) {
  rows.addWidened("Resize Upsample", lowerResize);
  rows.addWidened("GridSample com.microsoft.GridSample", [](Call &c) -> Values {
    const auto border =
        static_cast<Border>(c.choice("padding_mode", {"zeros", "border", "reflection"}));
    return sampleGrid(c.b, c[0], c[1], {filterOf(c, "linear"), border, c.flag("align_corners")});
  });
  rows.addWidened("AffineGrid", [](Call &c) -> Values {
    return affineGrid(c.b, c[0], c.b.slice(narrowInts(c.b, c[1]), 0, 2, -1),
                      c.flag("align_corners"));
  });
  rows.addWidened("DeformConv", lowerDeformConv);
  rows.addWidened("RoiAlign", lowerRoiAlign);
}

} // namespace lathe::onnx
