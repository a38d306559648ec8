// The custom operators of MediaPipe's models. Their options are the runtime's own C structs: 32-bit
// integers, of which the first is the padding.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Ops.h"
#include "Target/LiteRT/Lowering/Composites.h"
#include "Target/LiteRT/Operators.h"
#include "llvm/Support/Endian.h"

namespace lathe::tfl {
namespace {

using namespace nn;

struct Window {
  /// `count` is how many of the fields the operator has.
  Window(const Node &n, size_t count) {
    const StringRef bytes = n.text(kCustomOptions);
    LATHE_REQUIRE(bytes.size() >= 4 * count, "its options are cut short");
    auto field = [&](size_t i) -> int64_t {
      const uint32_t number = i < count ? llvm::support::endian::read32le(bytes.data() + 4 * i) : 1;
      LATHE_REQUIRE(number > 0 && number <= (i == 0 ? 2 : 1 << 15),
                    "its options are not supported");
      return number;
    };
    padding = field(0) == 1 ? Padding::Same : Padding::Valid;
    strides = {field(2), field(1)};
    sizes = {field(4), field(3)};
  }

  Padding padding;
  Shape strides, sizes;
};

/// The window of a pool, which must tile the image.
Shape tileOf(const Node &n) {
  const Window window(n, 5);
  const StringRef bytes = n.text(kCustomOptions);
  LATHE_REQUIRE(window.sizes == window.strides && bytes.substr(20, 4).trim('\0').empty() &&
                    specOf(n[0]).isStatic() && rankOf(n[0]) == 4,
                "only windows that tile an image of fixed size, with no activation, are supported");
  return window.sizes;
}

/// The places within a tile, which count along its rows.
Value placesIn(Builder &b, Dims tile) {
  return b.constant(
      Tensor::ofInts(DType::I32, {tile[0], 1, tile[1], 1}, iota(0, tile[0] * tile[1])));
}

Values lowerTransposeConv(Builder &b, Node &n) {
  const Window window(n, 3);
  SmallVector<Size> shape{b.dim(n[0], 0)};
  for (auto [axis, stride] : llvm::zip(Shape{1, 2}, window.strides)) {
    const int64_t overhang = window.padding == Padding::Same ? 0 : dimOf(n[1], axis) - stride;
    shape.emplace_back(b.add(b.mul(b.dim(n[0], axis), static_cast<double>(stride)),
                             static_cast<double>(overhang)));
  }
  shape.emplace_back(b.dim(n[1], 0));
  return b.make<TransposeConvOp>(n[0], n[1], sizes(b, shape), n.optional(2), window.strides,
                                 Shape{1, 1}, window.padding, Activation::None);
}

/// Gives the first place of each maximum too, as a float.
Values lowerPoolWithPlaces(Builder &b, Node &n) {
  const Shape tile = tileOf(n);
  const Shape in = shapeOf(n[0]);
  LATHE_REQUIRE(in[1] % tile[0] == 0 && in[2] % tile[1] == 0, "its windows do not tile the image");
  const Shape out{in[0], in[1] / tile[0], in[2] / tile[1], in[3]};
  const Value tiles = b.reshape(n[0], {in[0] * out[1], tile[0], out[2], tile[1], in[3]});
  const Value peaks = b.reduce(Reduction::Max, tiles, {1, 3}, true);
  const Value places = b.select(b.equal(tiles, peaks), placesIn(b, tile), INT32_MAX);
  return {b.reshape(peaks, out),
          b.cast(b.reshape(b.reduce(Reduction::Min, places, {1, 3}), out), DType::F32)};
}

Values lowerUnpool(Builder &b, Node &n) {
  const Shape tile = tileOf(n);
  const Shape in = shapeOf(n[0]);
  const Shape spread{in[0] * in[1], 1, in[2], 1, in[3]};
  const Value isHere = b.equal(b.reshape(b.cast(n[1], DType::I32), spread), placesIn(b, tile));
  return b.reshape(b.select(isHere, b.reshape(n[0], spread), 0.0),
                   {in[0], in[1] * tile[0], in[2] * tile[1], in[3]});
}

} // namespace

Lowering findMediaPipeLowering(Operation *op) {
  static const Lowerings rows{{cat(kCustom, "Convolution2DTransposeBias"), lowerTransposeConv},
                              {cat(kCustom, "MaxPoolingWithArgmax2D"), lowerPoolWithPlaces},
                              {cat(kCustom, "MaxUnpooling2D"), lowerUnpool}};
  return rows.lookup(op->getName().getStringRef());
}

} // namespace lathe::tfl
