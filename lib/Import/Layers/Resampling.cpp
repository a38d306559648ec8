#include "Import/Layers/Resampling.h"

#include "Dialect/NN/Analysis/Sizes.h"
#include "Import/Layers/Axes.h"
#include "Import/Layers/Convolutions.h"

namespace lathe::nn {
namespace {

using Coordinates = Resampling::Coordinates;
using Rounding = Resampling::Rounding;

Expr weightAt(Expr distance, Filter filter, double a) {
  const Expr d = abs(distance);
  if (filter == Filter::Linear)
    return max(1 - d, 0.0);
  const Expr near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Expr far = (((d - 5) * d + 8) * d - 4) * a;
  return (d <= 1).choose(near, (d < 2).choose(far, 0.0));
}

int64_t radiusOf(Filter filter) { return filter == Filter::Linear ? 1 : 2; }

/// Whether the scale is sure to be the new length over the old.
bool isExact(Value x, const ResizedAxis &axis) {
  const std::optional<double> scale = axis.scale ? uniformValue(axis.scale) : 1;
  return scale &&
         (*scale == std::floor(*scale) ||
          (dimOf(x, axis.axis) != kDynamic &&
           uniformValue(axis.length) == *scale * static_cast<double>(dimOf(x, axis.axis))));
}

bool keepsLength(Value x, const ResizedAxis &axis) {
  SizeAnalysis analysis;
  return axis.scale ? uniformValue(axis.scale) == 1
                    : analysis.elements(axis.length) == Formulas{analysis.dim(x, axis.axis)};
}

bool growsByWholeFactor(Value x, const ResizedAxis &axis) {
  const double factor =
      axis.scale ? uniformValue(axis.scale).value_or(0)
                 : uniformValue(axis.length).value_or(0) / static_cast<double>(dimOf(x, axis.axis));
  return factor >= 1 && factor == std::floor(factor);
}

/// nn.resize, where it does the same; else null.
Value resizeImage(Builder &b, Value x, ArrayRef<ResizedAxis> axes, const Resampling &how) {
  auto all = [&](auto holds) {
    return llvm::all_of(axes, [&](const ResizedAxis &axis) { return holds(x, axis); });
  };
  if (rankOf(x) == 3 && axes.size() == 1 && axes[0].axis == 2) {
    ResizedAxis width = axes[0];
    width.axis = 3;
    const Value image = resizeImage(b, b.expandDims(x, 2), width, how);
    return image ? b.squeeze(image, 2) : image;
  }
  if (rankOf(x) != 4 || how.filter == Filter::Cubic || how.antialiases ||
      (how.coordinates != Coordinates::Corners && !all(isExact)) ||
      !all([](Value, const ResizedAxis &axis) { return axis.axis >= 2; }))
    return {};
  Coordinates coordinates = how.coordinates;
  if (coordinates == Coordinates::Symmetric ||
      (coordinates == Coordinates::HalfPixelOrFirst && all([](Value y, const ResizedAxis &axis) {
         return uniformValue(axis.length) > 1 || growsByWholeFactor(y, axis);
       })))
    coordinates = Coordinates::HalfPixel;
  bool isHalf = coordinates == Coordinates::HalfPixel;
  bool suits =
      isHalf || coordinates == Coordinates::Corners || coordinates == Coordinates::Asymmetric;
  if (how.filter == Filter::Nearest) {
    // A whole factor puts no position half-way between two.
    isHalf = (isHalf && (how.rounding == Rounding::HalfUp ||
                         (how.rounding == Rounding::HalfDown && all(growsByWholeFactor)))) ||
             (coordinates == Coordinates::Shifted && how.rounding == Rounding::Floor);
    suits = isHalf || (coordinates == Coordinates::Asymmetric && how.rounding == Rounding::Floor);
  }
  if (!suits)
    return {};
  std::array<Size, 2> size{b.dim(x, 2), b.dim(x, 3)};
  for (const ResizedAxis &axis : axes)
    size[axis.axis - 2] = axis.length;
  return toChannelsFirst(b,
                         b.make<ResizeOp>(toChannelsLast(b, x), sizes(b, size),
                                          how.filter == Filter::Nearest ? Interpolation::Nearest
                                                                        : Interpolation::Bilinear,
                                          coordinates == Coordinates::Corners, isHalf));
}

Expr sourcesOf(Expr before, Expr after, Expr scale, const ResizedAxis &axis, Coordinates kind) {
  const Expr places = upTo(*before.b, axis.length, DType::F32);
  // A ratio of lengths is not rounded first, so that whole positions come out whole.
  auto unscaled = [&](Expr x) { return axis.scale ? x / scale : x * before / after; };
  const Expr centred = unscaled(places + 0.5) - 0.5;
  switch (kind) {
  case Coordinates::HalfPixel:
    return centred;
  case Coordinates::HalfPixelOrFirst:
    return (after > 1).choose(centred, 0.0);
  case Coordinates::Symmetric:
    return centred + before / 2 * (1 - after / (before * scale));
  case Coordinates::Corners:
    return places * (before - 1) / max(after - 1, 1);
  case Coordinates::Asymmetric:
    return unscaled(places);
  case Coordinates::Shifted:
    return unscaled(places + 0.5);
  case Coordinates::Box:
    const Expr from = before.with(axis.from);
    const Expr part = (after > 1).choose(places / max(after - 1, 1), places * 0.0 + 0.5);
    return (from + part * (before.with(axis.to) - from)) * (before - 1);
  }
  throw InternalError("unknown coordinates");
}

Expr rounded(Expr x, Rounding rounding) {
  if (rounding == Rounding::Floor || rounding == Rounding::HalfUp)
    return floor(rounding == Rounding::Floor ? x : x + 0.5);
  return (rounding == Rounding::Ceil ? x : x - 0.5).apply(Unary::Ceil);
}

Value resampleAxis(Builder &b, Value x, const ResizedAxis &axis, const Resampling &how) {
  const Expr before = Expr(b, b.dim(x, axis.axis)).as(DType::F32);
  const Expr after = Expr(b, axis.length).as(DType::F32);
  const Expr scale = axis.scale ? Expr(b, axis.scale) : after / before;
  const Expr sources = sourcesOf(before, after, scale, axis, how.coordinates);
  auto take = [&](Expr places) {
    return Expr(b, b.gather(x, clamp(places, 0.0, before - 1).as(DType::I32), axis.axis));
  };
  auto spread = [&](Value vector) { return Expr(b, alongAxis(b, vector, axis.axis, rankOf(x))); };
  Expr result = take(rounded(sources, how.rounding));
  if (how.filter != Filter::Nearest) {
    const Expr squeeze = how.antialiases ? min(scale, 1) : scale.with(1);
    const Expr radius = (static_cast<double>(radiusOf(how.filter)) / squeeze).apply(Unary::Ceil);
    // [taps, places]
    const Expr taps =
        floor(sources) + (upTo(b, (radius * 2).as(DType::I32), DType::F32) + 1 - radius).expand(1);
    Expr weights = weightAt((taps - sources) * squeeze, how.filter, how.cubicCoefficient);
    if (how.excludesOutside)
      weights = ((taps >= 0) & (taps < before)).choose(weights, 0.0);
    weights = (weights / weights.sum(0, true)).as(dtypeOf(x));
    if (how.antialiases) {
      result = (take(taps) * weights.with(withTrailingAxes(b, weights, rankOf(x) - axis.axis + 1)))
                   .sum(axis.axis);
    } else {
      for (int64_t tap = 0; tap < 2 * radiusOf(how.filter); ++tap) {
        const Expr term =
            take(taps.with(elementOf(b, taps, tap))) * spread(elementOf(b, weights, tap));
        result = tap == 0 ? term : result + term;
      }
    }
  }
  if (how.coordinates != Coordinates::Box)
    return result;
  return spread((sources >= 0) & (sources <= before - 1)).choose(result, how.outside);
}

Expr keptInside(Expr x, Expr length, const Sampling &how) {
  if (how.border == Border::Reflection) {
    const double low = how.alignsCorners ? 0 : -0.5;
    const Expr period = max((how.alignsCorners ? length - 1 : length) * 2, 1e-9);
    const Expr phase = (x - low).apply(Binary::FloorMod, period);
    x = min(phase, period - phase) + low;
  }
  return clamp(x, 0.0, length - 1);
}

} // namespace

Value scaledLength(Builder &b, Value length, Value scale) {
  if (const std::optional<double> known = uniformValue(scale);
      known && *known == std::floor(*known))
    return b.mul(length, *known);
  return floor(Expr(b, length).as(DType::F32) * Expr(b, scale)).as(DType::I32);
}

Value resample(Builder &b, Value x, ArrayRef<ResizedAxis> given, const Resampling &how) {
  const auto axes = llvm::filter_to_vector(given, [&](const ResizedAxis &axis) {
    return how.coordinates == Coordinates::Box || !keepsLength(x, axis);
  });
  if (axes.empty())
    return x;
  const DType dtype = dtypeOf(x);
  if (how.filter != Filter::Nearest && !isFloat(dtype))
    fail("only floats can be interpolated, not ", dtype);
  if (const Value image = resizeImage(b, x, axes, how))
    return image;
  for (const ResizedAxis &axis : axes)
    x = resampleAxis(b, x, axis, how);
  return x;
}

Value sampleAt(Builder &b, Value x, ArrayRef<Expr> coordinates, const Sampling &how) {
  const auto rank = static_cast<int64_t>(coordinates.size());
  LATHE_REQUIRE(rank == rankOf(x) - 2 && rank <= 4, "its grid does not suit ", specOf(x));
  const DType dtype = dtypeOf(coordinates[0].value);
  struct Tap {
    Expr position, weight;
  };
  SmallVector<Tap> taps{{{b, b.index(0)}, {b, b.scalar(dtype, 1)}}};
  for (int64_t axis = 2; Expr source : coordinates) {
    const Expr count(b, b.dim(x, axis++));
    const Expr length = count.as(dtype);
    if (how.border != Border::Zeros && how.filter != Filter::Cubic)
      source = keptInside(source, length, how);
    const int64_t radius = how.filter == Filter::Nearest ? 0 : radiusOf(how.filter);
    SmallVector<Tap> longer;
    for (int64_t offset = std::min<int64_t>(0, 1 - radius); offset <= radius; ++offset) {
      const Expr place =
          radius == 0 ? source.apply(Unary::Round) : floor(source) + static_cast<double>(offset);
      Expr weight = radius == 0 ? source.with(1) : weightAt(place - source, how.filter, -0.75);
      if (how.border == Border::Zeros)
        weight = ((place >= 0) & (place < length)).choose(weight, 0.0);
      const Expr index = keptInside(place, length, how).as(DType::I32);
      for (const Tap &tap : taps)
        longer.push_back({tap.position * count + index, tap.weight * weight});
    }
    taps = longer;
  }
  const Expr pixels(b, b.cast(b.mergeAxes(toChannelsLast(b, x), {1, rank, 1}), dtype));
  Value total;
  for (const Tap &tap : taps) {
    const Value term = pixels.with(b.gather(pixels, tap.position, 1, 1)) * tap.weight.expand(-1);
    total = total ? b.add(total, term) : term;
  }
  return b.cast(total, dtypeOf(x));
}

Value sampleGrid(Builder &b, Value x, Value grid, const Sampling &how) {
  const int64_t rank = rankOf(x) - 2;
  LATHE_REQUIRE(rank > 0 && rankOf(grid) == rank + 2, "its grid does not suit ", specOf(x));
  const Value points = b.mergeAxes(grid, {1, rank, 1});
  SmallVector<Expr> coordinates;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr unit = Expr(b, takeOne(b, points, 2, b.index(rank - 1 - axis))) + 1;
    const Expr length = Expr(b, b.dim(x, axis + 2)).as(dtypeOf(grid));
    coordinates.push_back(how.alignsCorners ? unit / 2 * (length - 1) : (unit * length - 1) / 2);
  }
  return toChannelsFirst(
      b, reshapeAxes(b, sampleAt(b, x, coordinates, how), 1, 2, {sizesOf(b, grid, 1, rank + 1)}));
}

Value affineGrid(Builder &b, Value matrices, Value size, bool alignsCorners) {
  const int64_t rank = dimOf(size, 0);
  const DType dtype = dtypeOf(matrices);
  Values columns;
  for (int64_t axis = rank; axis-- > 0;) {
    const Expr length = Expr(b, elementOf(b, size, axis)).as(dtype);
    const Expr centred = upTo(b, elementOf(b, size, axis), dtype) * 2 + 1 - length;
    const Expr line = centred / (alignsCorners ? max(length - 1, 1) : length);
    columns.push_back(flatten(b, b.broadcastTo(alongAxis(b, line, axis, rank), size)));
  }
  LATHE_REQUIRE(!columns.empty(), "it needs at least one spatial size");
  columns.push_back(b.fillLike(columns[0], 1));
  return reshapeAxes(b, b.matmul(b.stack(columns, 1), matrices, false, true), 1, 2, {size});
}

Value alignRegions(Builder &b, Value x, Value corners, Value images, Dims size, int64_t samples,
                   bool mayBeTiny) {
  LATHE_REQUIRE(rankOf(x) == 4 && size.size() == 2, "it takes images");
  const DType dtype = dtypeOf(x);
  // The mean is linear along each axis, so a region has a matrix [cells, pixels] for each.
  auto matrices = [&](int64_t axis) {
    auto corner = [&](int64_t i) {
      return Expr(b, alongAxis(b, takeOne(b, corners, 1, b.index(i)), 0, 3));
    };
    const Expr start = corner(1 - axis);
    const Expr span = corner(3 - axis) - start;
    const Expr cell = (mayBeTiny ? span : max(span, 1)) / static_cast<double>(size[axis]);
    const Expr count =
        samples > 0 ? cell.with(static_cast<double>(samples)) : cell.apply(Unary::Ceil);
    const Value most =
        samples > 0 ? b.index(samples)
                    : b.cast(b.max(b.reduce(Reduction::Max, flatten(b, count), 0), 1), DType::I32);
    const Expr steps = upTo(b, most, dtype);
    const Expr points = start + cell * (upTo(b, b.index(size[axis]), dtype).expand(1) +
                                        (steps + 0.5) / max(count, 1));
    const Expr length = Expr(b, b.dim(x, axis + 2)).as(dtype);
    const Expr counts =
        ((steps < count) & (points >= -1) & (points <= length)).as(dtype) / max(count, 1);
    const Expr distances =
        clamp(points, 0.0, length - 1).expand(3) - upTo(b, b.dim(x, axis + 2), dtype);
    return (weightAt(distances, Filter::Linear, 0) * counts.expand(3)).sum(2).expand(1);
  };
  const Value regions = dimOf(x, 0) == 1 ? x : b.gather(x, images);
  return b.matmul(b.matmul(matrices(0), regions), matrices(1), false, true);
}

} // namespace lathe::nn
