// Colour spaces and adjustments. The channels are the last axis.
#include "Dialect/NN/Build/Arithmetic.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// Each is [..., 1]. The hue is in [0, 1).
struct Colour {
  Expr hue, saturation, value;
};

Colour fromRgb(Expr rgb) {
  Builder &b = *rgb.b;
  const Expr value(b, b.reduce(Reduction::Max, rgb, -1, true));
  const Expr range = value.apply(Binary::Sub, b.reduce(Reduction::Min, rgb, -1, true));
  const Expr red = rgb.at(0);
  const Expr green = rgb.at(1);
  const Expr blue = rgb.at(2);
  const Expr sixths =
      equal(red, value)
          .choose((green - blue) / range,
                  equal(green, value).choose((blue - red) / range + 2, (red - green) / range + 4));
  const Expr hue = (range > 0).choose(sixths / 6, 0.0);
  return {(hue < 0).choose(hue + 1, hue), (value > 0).choose(range / value, 0.0), value};
}

/// How strong each channel is in the pure colour of `hue`.
Expr pureColour(Expr hue) {
  const Expr sixths = hue * 6;
  return clamp(
      hue.with(hue.b->concat({abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)}, -1)),
      0.0, 1.0);
}

Expr toRgb(const Colour &colour) {
  return (1 - colour.saturation + colour.saturation * pureColour(colour.hue)) * colour.value;
}

/// The extremes are kept as they are, which also holds for negative values.
Values lowerAdjustHue(Builder &b, Node &n) {
  const Expr rgb = Expr(b, n[0]).as(DType::F32);
  const Colour colour = fromRgb(rgb);
  const Expr lowest(b, b.reduce(Reduction::Min, rgb, -1, true));
  const Expr turned = colour.hue.apply(Binary::Add, n[1]);
  return (lowest + (colour.value - lowest) * pureColour(turned - floor(turned))).as(dtypeOf(n[0]));
}

Values lowerAdjustSaturation(Builder &b, Node &n) {
  Colour colour = fromRgb(Expr(b, n[0]).as(DType::F32));
  colour.saturation = clamp(colour.saturation.apply(Binary::Mul, n[1]), 0.0, 1.0);
  return toRgb(colour).as(dtypeOf(n[0]));
}

Values lowerAdjustContrast(Builder &b, Node &n) {
  const Expr x(b, n[0]);
  const Expr mean(b, b.reduce(Reduction::Mean, x, {-3, -2}, true));
  return (x - mean) * Expr(b, n[1]).as(dtypeOf(n[0])) + mean;
}

} // namespace

void addColourOps(Operators &rows) {
  rows.add("RGBToHSV", [](Builder &b, Node &n) -> Values {
    const Colour colour = fromRgb({b, n[0]});
    return b.concat({colour.hue, colour.saturation, colour.value}, -1);
  });
  rows.add("HSVToRGB", [](Builder &b, Node &n) -> Values {
    const Expr hsv(b, n[0]);
    return toRgb({hsv.at(0), hsv.at(1), hsv.at(2)});
  });
  rows.add("AdjustHue", lowerAdjustHue);
  rows.add("AdjustSaturation", lowerAdjustSaturation);
  rows.add("AdjustContrastv2", lowerAdjustContrast);
}

} // namespace lathe::tf
