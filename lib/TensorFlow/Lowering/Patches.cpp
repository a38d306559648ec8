// Ops that lay sliding windows side by side, and the gradients of windowed ops, which do too.
#include "Kernels/Window.h"
#include "NN/IR/Arithmetic.h"
#include "NN/Import/Einsum.h"
#include "TensorFlow/Lowering/Images.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// The windows over an image of `shape`, a vector. Patches are [batch, places..., taps...,
/// channels].
class Patches {
public:
  Patches(Builder &b, const Node &n, Value shape, Dims taps, Dims strides, Dims dilations)
      : b(b), shape(shape) {
    LATHE_REQUIRE(taps.size() == strides.size() && taps.size() == dilations.size() &&
                      dimOf(shape, 0) == taps.size() + 2,
                  "its window does not suit its input");
    const Padding padding = parseKind<Padding>(n.text("padding").lower());
    for (auto [i, tapCount, stride, dilation] : llvm::enumerate(taps, strides, dilations)) {
      const kernels::WindowAxis checked(kDynamic, tapCount, stride, dilation, padding);
      const Expr size = sizeOf(static_cast<int64_t>(i) + 1);
      const auto step = static_cast<double>(checked.stride);
      const auto reach = static_cast<double>((tapCount - 1) * dilation + 1);
      const Expr count = max(size + (step - (padding == Padding::Same ? 1 : reach)), 0.0) / step;
      const Expr before = max((count - 1) * step + reach - size, 0.0) / 2;
      sources.push_back((upTo(b, count) * step - before).expand(-1) +
                        upTo(b, b.index(tapCount)) * static_cast<double>(dilation));
      most.push_back(padding == Padding::Same ? static_cast<int64_t>(reach) : 0);
    }
  }

  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(sources.size()); }

  /// With `outside` in the padding.
  [[nodiscard]] Value of(Value image, double outside = 0) const {
    Shape amounts{0, 0};
    for (const int64_t amount : most)
      amounts.append({amount / 2, amount / 2});
    Value x = b.pad(image, concatDims({amounts, {0, 0}}), outside);
    for (int64_t i = rank(); i-- > 0;)
      x = b.gather(x, sources[i] + static_cast<double>(amounts[2 * i + 2]), i + 1);
    return b.transpose(x, placesFirst());
  }

  /// The image in which each pixel is the sum of its copies in `patches`.
  [[nodiscard]] Value spread(Value patches) const {
    Value x = b.transpose(patches, inversePermutation(placesFirst()));
    for (int64_t i = 0; i < rank(); ++i) {
      const Value copies = equal(sources[i].expand(-1), upTo(b, sizeOf(i + 1))).as(dtypeOf(x));
      const Shape labels = iota(0, rankOf(x));
      x = contract(b, {{x, labels}, {copies, {i + 1, i + 2, -1}}},
                   concatDims({iota(0, i + 1), {-1}, iota(i + 3, rankOf(x))}));
    }
    return x;
  }

  /// [batch, places..., channels] with an axis of size 1 for each of the taps' axes.
  [[nodiscard]] Expr perWindow(Value x) const {
    for (int64_t i = 0; i < rank(); ++i)
      x = b.expandDims(x, -2);
    return {b, x};
  }

  [[nodiscard]] Shape tapAxes() const { return iota(rank() + 1, 2 * rank() + 1); }

private:
  [[nodiscard]] Expr sizeOf(int64_t axis) const { return {b, b.gather(shape, b.index(axis))}; }

  /// From [batch, places0, taps0, places1, taps1, ..., channels].
  [[nodiscard]] Shape placesFirst() const {
    Shape order{0};
    for (const int64_t offset : {1, 2})
      for (int64_t i = 0; i < rank(); ++i)
        order.push_back(2 * i + offset);
    order.push_back(2 * rank() + 1);
    return order;
  }

  Builder &b;
  Value shape;
  /// For each axis, the input position under each [place, tap].
  SmallVector<Expr, 3> sources;
  /// Twice the most padding that each axis can need on one side.
  Shape most;
};

Values lowerExtractPatches(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const int64_t rank = rankOf(n[0]);
  const Patches patches(b, n, b.shape(n[0]), format.spatial("ksizes", rank),
                        format.spatial("strides", rank), format.spatial("rates", rank));
  return b.mergeAxes(patches.of(n[0]), concatDims({Shape(rank - 1, 1), rank - 1}));
}

/// An operand that gives an image's shape in the node's format, with the channels last.
Value enterShape(Builder &b, const ImageFormat &format, Value shape) {
  const int64_t rank = dimOf(shape, 0);
  return format.channelsFirst
             ? b.gather(b.asInts(shape), b.ints(concatDims({{0}, iota(2, rank), {1}})))
             : b.asInts(shape);
}

Patches convolutionPatches(Builder &b, const Node &n, Value shape, Dims filterShape) {
  const ImageFormat format(b, n);
  const auto rank = static_cast<int64_t>(filterShape.size());
  LATHE_REQUIRE(rank > 2 && isStatic(filterShape), "the filter's shape must be known");
  return {b,
          n,
          shape,
          filterShape.drop_back(2),
          format.spatial("strides", rank),
          format.spatial("dilations", rank)};
}

/// (input, the filter's shape, gradient)
template <bool Depthwise>
Values lowerFilterGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = format.enter(n[0]);
  const Shape filter = n.constantInts(1, "the filter's shape");
  const Patches patches = convolutionPatches(b, n, b.shape(x), filter);
  const int64_t rank = patches.rank();
  const int64_t channels = 2 * rank + 1;
  // Depthwise, each channel is a group of its own.
  const int64_t width = Depthwise ? 1 : filter[rank];
  LATHE_REQUIRE(width > 0 && dimOf(x, -1) > 0, "the number of channels must be known");
  auto grouped = [&](Value v) {
    const int64_t groups = dimOf(x, -1) / width;
    return b.reshape(
        v,
        b.concat({b.dims(v, iota(0, rankOf(v) - 1)), b.ints({groups, dimOf(v, -1) / groups})}, 0));
  };
  const Value gradient =
      contract(b,
               {{grouped(patches.of(x)), iota(0, channels + 2)},
                {grouped(format.enter(n[2])), concatDims({iota(0, rank + 1), {channels, -1}})}},
               concatDims({patches.tapAxes(), {channels + 1, channels, -1}}));
  return b.reshape(gradient, filter);
}

/// (the input's shape, filter [height, width, channels, multiplier], gradient)
Values lowerDepthwiseInputGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Patches patches = convolutionPatches(b, n, enterShape(b, format, n[0]), shapeOf(n[1]));
  const Value gradient = format.enter(n[2]);
  const Value split =
      b.reshape(gradient, b.concat({b.dims(gradient, {0, 1, 2}), b.dims(n[1], {2, 3})}, 0));
  return format.leave(patches.spread(einsum(b, "nhwcm,ijcm->nhwijc", {split, n[1]})));
}

Patches poolPatches(Builder &b, const Node &n, Value shape, size_t windowOperand) {
  const ImageFormat format(b, n);
  const bool asOperands = n.operands.size() > windowOperand;
  const Shape window =
      format.spatial(asOperands ? n.constantInts(windowOperand, "the window") : n.ints("ksize"));
  const Shape strides = format.spatial(asOperands ? n.constantInts(windowOperand + 1, "the strides")
                                                  : n.ints("strides"));
  return {b, n, shape, window, strides, Shape(window.size(), 1)};
}

/// (the input's shape, gradient)
Values lowerAveragePoolGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value shape = enterShape(b, format, n[0]);
  const Patches patches = poolPatches(b, n, shape, 2);
  const Value onePlane = b.concat({b.ints(1), b.slice(shape, 0, 1, patches.rank()), b.ints(1)}, 0);
  const Expr inside(b, patches.of(b.fill(onePlane, dtypeOf(n[1]), 1)));
  return format.leave(patches.spread(patches.perWindow(format.enter(n[1])) *
                                     (inside / inside.sum(patches.tapAxes(), true))));
}

/// (input, output, gradient). The first largest element of a window takes all of its gradient.
Values lowerMaxPoolGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = format.enter(n[0]);
  const Patches patches = poolPatches(b, n, b.shape(x), 3);
  const Value windows = patches.of(x, -kInfinity);
  const Value flat =
      b.mergeAxes(windows, concatDims({Shape(patches.rank() + 1, 1), {patches.rank(), 1}}));
  const Value best = b.make<ArgReduceOp>(flat, b.index(-2), Reduction::Max, DType::I32);
  const Value taps = b.reshape(upTo(b, b.dim(flat, -2)),
                               b.concat({b.dims(windows, patches.tapAxes()), b.ints(1)}, 0));
  return format.leave(patches.spread(
      equal(patches.perWindow(best), taps).choose(patches.perWindow(format.enter(n[2])), 0.0)));
}

} // namespace

void addPatchOps(Operators &rows) {
  rows.add("ExtractImagePatches ExtractVolumePatches", lowerExtractPatches);
  rows.add("Conv2DBackpropFilter Conv3DBackpropFilterV2", lowerFilterGradient<false>);
  rows.add("DepthwiseConv2dNativeBackpropFilter", lowerFilterGradient<true>);
  rows.add("DepthwiseConv2dNativeBackpropInput", lowerDepthwiseInputGradient);
  rows.add("AvgPoolGrad AvgPool3DGrad", lowerAveragePoolGradient);
  rows.add("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", lowerMaxPoolGradient);
}

} // namespace lathe::tf
