// Resizing, cropping and warping of images [batch, height, width, channels].
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include <numbers>

namespace lathe::tf {
namespace {

using namespace nn;

constexpr double kPi = std::numbers::pi;

Expr element(Builder &b, Value vector, int64_t position) {
  return {b, elementOf(b, vector, position)};
}

Expr sizeAlong(Builder &b, Value image, int64_t axis) {
  return Expr(b, b.dim(image, axis)).as(DType::F32);
}

/// Resamples each spatial axis by the matrix [outputs, inputs] that `weightsOf` gives. It is handed
/// the axis, the output positions as a column and the input positions as a row.
Value resample(Builder &b, const Node &n, function_ref<Expr(int64_t, Expr, Expr)> weightsOf) {
  Value x = b.cast(n[0], DType::F32);
  for (const int64_t axis : {1, 2}) {
    const Expr outputs = upTo(b, element(b, n[1], axis - 1), DType::F32).expand(-1);
    const Value weights = weightsOf(axis, outputs, upTo(b, b.dim(n[0], axis), DType::F32));
    x = b.moveAxis(b.matmul(b.moveAxis(x, axis, -1), weights, false, true), -1, axis);
  }
  return x;
}

Expr normalized(Expr weights) {
  const Expr total = weights.sum(-1, true);
  return (abs(total) > 1e-35).choose(weights / total, 0.0);
}

/// The input pixels per output pixel.
Expr stepOf(Builder &b, const Node &n, int64_t axis) {
  const Expr input = sizeAlong(b, n[0], axis);
  const Expr output = element(b, n[1], axis - 1).as(DType::F32);
  return n.flag("align_corners") ? (output > 1).choose((input - 1) / (output - 1), input / output)
                                 : input / output;
}

/// The Mitchell-Netravali family of cubics, at a distance.
Expr cubic(Expr x, double blur, double sharpen) {
  const std::array near{2 - 1.5 * blur - sharpen, 2 * blur + sharpen - 3, 0.0, 1 - blur / 3};
  const std::array far{-blur / 6 - sharpen, blur + 5 * sharpen, -2 * blur - 8 * sharpen,
                       4 * blur / 3 + 4 * sharpen};
  return (x < 1).choose(polynomial(x, near), (x < 2).choose(polynomial(x, far), 0.0));
}

Expr kernelAt(Expr x, StringRef kind) {
  if (int radius = 0; kind.consume_front("lanczos") && !kind.getAsInteger(10, radius)) {
    const Expr angle = x * kPi;
    return (x <= 1e-3).choose(
        1.0, (x > radius).choose(0.0, radius * sin(angle) * sin(angle / radius) / (angle * angle)));
  }
  if (kind == "gaussian")
    return (x < 1.5).choose(exp(x * x * -2), 0.0);
  if (kind == "box")
    return (sign(0.5 - x) + 1) * 0.5;
  if (kind == "triangle")
    return max(1 - x, 0.0);
  LATHE_REQUIRE(kind == "keyscubic" || kind == "mitchellcubic", "the kernel ", quote(kind),
                " is not known");
  return kind == "keyscubic" ? cubic(x, 0, 0.5) : cubic(x, 1.0 / 3, 1.0 / 3);
}

/// (images, size, scale, translation)
Values lowerScaleAndTranslate(Builder &b, Node &n) {
  return resample(b, n, [&](int64_t axis, Expr outputs, Expr inputs) {
    const Expr step = 1 / element(b, n[2], axis - 1);
    const Expr centre = (outputs + 0.5) * step - element(b, n[3], axis - 1) * step;
    const Expr narrowing = n.flag("antialias", true) ? 1 / max(step, 1.0) : step.with(1.0);
    const Expr weights = kernelAt(abs((inputs + 0.5 - centre) * narrowing),
                                  n.text("kernel_type", "lanczos3").lower());
    return ((centre >= 0) & (centre <= sizeAlong(b, n[0], axis))).choose(normalized(weights), 0.0);
  });
}

Values lowerArea(Builder &b, Node &n) {
  return resample(b, n, [&](int64_t axis, Expr outputs, Expr inputs) {
    const Expr step = stepOf(b, n, axis);
    // The last pixel goes on beyond the edge.
    const Expr ends = (inputs + 1 < sizeAlong(b, n[0], axis)).choose(inputs + 1, 1e30);
    return max(min((outputs + 1) * step, ends) - max(outputs * step, inputs), 0.0) / step;
  });
}

Values lowerBicubic(Builder &b, Node &n) {
  const bool centred = n.flag("half_pixel_centers");
  return resample(b, n, [&](int64_t axis, Expr outputs, Expr inputs) {
    const Expr step = stepOf(b, n, axis);
    const Expr exact = centred ? (outputs + 0.5) * step - 0.5 : outputs * step;
    // TensorFlow looks its weights up in a table of 1024 steps.
    const Expr position = (exact * 1024).apply(Unary::Round) / 1024;
    if (centred)
      return normalized(cubic(abs(inputs - position), 0, 0.5));
    // The older form repeats the edge.
    auto weightAt = [&](Expr place) { return cubic(abs(place - position), 0, 0.75); };
    const Expr last = sizeAlong(b, n[0], axis) - 1;
    return weightAt(inputs) + equal(inputs, 0.0).choose(weightAt(last.with(-1.0)), 0.0) +
           equal(inputs, last).choose(weightAt(last + 1) + weightAt(last + 2), 0.0);
  });
}

/// Reads images at float positions that broadcast to [count, height, width, 1].
class Sampler {
public:
  /// `images` says which image each of the count reads. `outside` is what lies beyond the edges.
  Sampler(Expr source, Expr images, Value outside)
      : b(*source.b), pixels(b.mergeAxes(source, {3, 1})),
        images(images.expand(-1).expand(-1).expand(-1)), height(b, b.dim(source, 1)),
        width(b, b.dim(source, 2)), outside(outside) {}

  [[nodiscard]] Expr inside(Expr y, Expr x) const {
    return (y >= 0) & (y <= height.as(DType::F32) - 1) & (x >= 0) & (x <= width.as(DType::F32) - 1);
  }

  [[nodiscard]] Expr nearest(Expr y, Expr x) const {
    auto round = [](Expr position) { return sign(position) * floor(abs(position) + 0.5); };
    return read(round(y), round(x));
  }

  [[nodiscard]] Expr bilinear(Expr y, Expr x) const {
    const Expr top = floor(y);
    const Expr left = floor(x);
    auto along = [&](Expr row) {
      const Expr first = read(row, left);
      return first + (read(row, left + 1) - first) * (x - left);
    };
    const Expr upper = along(top);
    return upper + (along(top + 1) - upper) * (y - top);
  }

private:
  /// Without `outside`, the edge repeats.
  [[nodiscard]] Expr read(Expr y, Expr x) const {
    auto index = [](Expr position, Expr size) {
      return clamp(clamp(position, -1.0, 0x1p30).as(DType::I32), 0.0, size - 1);
    };
    const Expr flat = (images * height + index(y, height)) * width + index(x, width);
    const Expr values(b, b.gather(pixels, b.squeeze(flat, -1)));
    return outside ? inside(y, x).choose(values, outside) : values;
  }

  Builder &b;
  Value pixels;
  Expr images, height, width;
  Value outside;
};

/// (images, boxes [count, 4], the image of each box, size)
Values lowerCropAndResize(Builder &b, Node &n) {
  auto positions = [&](int64_t axis) {
    const Expr first = Expr(b, n[1]).at(axis);
    const Expr last = Expr(b, n[1]).at(axis + 2);
    const Expr span = sizeAlong(b, n[0], axis + 1) - 1;
    const Expr count = element(b, n[3], axis);
    const Expr step = (last - first) * span / (count.as(DType::F32) - 1);
    const Expr line = (count > 1).choose(first * span + upTo(b, count, DType::F32) * step,
                                         (first + last) * 0.5 * span);
    return line.expand(2 - axis).expand(-1);
  };
  const Expr y = positions(0);
  const Expr x = positions(1);
  const Sampler sampler(Expr(b, n[0]).as(DType::F32), {b, n[2]}, Value());
  const Expr values =
      n.text("method", "bilinear") == "nearest" ? sampler.nearest(y, x) : sampler.bilinear(y, x);
  return sampler.inside(y, x).choose(values, n.real("extrapolation_value", 0));
}

/// Brings a position back into an axis of `size`.
Expr fold(Expr position, Expr size, StringRef mode) {
  const Expr inside = (position >= 0) & (position <= size - 1);
  if (mode == "REFLECT") {
    const Expr turned = position.apply(Binary::FloorMod, size * 2);
    position = inside.choose(position, (turned < size).choose(turned, size * 2 - turned - 1));
  } else if (mode == "WRAP") {
    const Expr period = max(size - 1, 1.0);
    position =
        inside.choose(position, (position < 0)
                                    .choose(position + size * (floor(-position / period) + 1),
                                            position - size * floor(position / period)));
  }
  return mode == "CONSTANT" ? position : clamp(position, 0.0, size - 1);
}

/// (images, transforms [1 or batch, 8], size, fill value)
Values lowerProjectiveTransform(Builder &b, Node &n) {
  const Expr row = upTo(b, element(b, n[2], 0), DType::F32).expand(-1).expand(-1);
  const Expr column = upTo(b, element(b, n[2], 1), DType::F32).expand(-1);
  auto entry = [&](int64_t i) { return Expr(b, n[1]).at(i).expand(-1).expand(-1); };
  const Expr depth = entry(6) * column + entry(7) * row + 1;
  auto position = [&](int64_t first, int64_t axis) {
    return fold((entry(first) * column + entry(first + 1) * row + entry(first + 2)) / depth,
                sizeAlong(b, n[0], axis), n.text("fill_mode", "CONSTANT"));
  };
  const Value fill = n.optional(3) ? n[3] : b.scalar(DType::F32, 0);
  const Sampler sampler(Expr(b, n[0]).as(DType::F32), upTo(b, b.dim(n[0], 0)), fill);
  const Expr y = position(3, 1);
  const Expr x = position(0, 2);
  const Expr values =
      n.text("interpolation") == "NEAREST" ? sampler.nearest(y, x) : sampler.bilinear(y, x);
  return equal(depth, 0.0).choose(fill, values).as(dtypeOf(n[0]));
}

} // namespace

void addResamplingOps(Operators &rows) {
  rows.add("ScaleAndTranslate", lowerScaleAndTranslate);
  rows.add("ResizeArea", lowerArea);
  rows.add("ResizeBicubic", lowerBicubic);
  rows.add("CropAndResize", lowerCropAndResize);
  rows.add("ImageProjectiveTransformV2 ImageProjectiveTransformV3", lowerProjectiveTransform);
}

} // namespace lathe::tf
