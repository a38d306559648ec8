// Ops that lay sliding windows side by side, and the gradients of windowed ops, which do too.
#include "Import/Patches.h"
#include "Import/TensorFlow/Lowering/Images.h"

namespace lathe::tf {
namespace {

using namespace nn;

Patches patchesOf(Builder &b, const Node &n, Value shape, Dims kernelSize, Dims strides,
                  Dims dilations) {
  return {b,
          shape,
          {Shape(kernelSize), Shape(strides), Shape(dilations),
           parseKind<Padding>(n.text("padding").lower())}};
}

Values lowerExtractPatches(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const int64_t rank = rankOf(n[0]);
  const Patches patches = patchesOf(b, n, b.shape(n[0]), format.spatial("ksizes", rank),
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
  return patchesOf(b, n, shape, filterShape.drop_back(2), format.spatial("strides", rank),
                   format.spatial("dilations", rank));
}

/// (input, the filter's shape, gradient)
template <bool Depthwise>
Values lowerFilterGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = format.enter(n[0]);
  const Shape filter = n.constantInts(1, "the filter's shape");
  const Patches patches = convolutionPatches(b, n, b.shape(x), filter);
  const int64_t rank = patches.rank();
  // Depthwise, each channel is a group of its own.
  const Value gradient =
      patches.filterGradient(x, format.enter(n[2]), Depthwise ? 1 : filter[rank]);
  return b.reshape(gradient, filter);
}

/// (the input's shape, filter [height, width, channels, multiplier], gradient)
Values lowerDepthwiseInputGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Patches patches = convolutionPatches(b, n, enterShape(b, format, n[0]), shapeOf(n[1]));
  const Value filter = b.expandDims(n[1], -3);
  return format.leave(patches.imageGradient(filter, format.enter(n[2])));
}

Patches poolPatches(Builder &b, const Node &n, Value shape, size_t windowOperand) {
  const ImageFormat format(b, n);
  const bool asOperands = n.operands.size() > windowOperand;
  const Shape window =
      format.spatial(asOperands ? n.constantInts(windowOperand, "the window") : n.ints("ksize"));
  const Shape strides = format.spatial(asOperands ? n.constantInts(windowOperand + 1, "the strides")
                                                  : n.ints("strides"));
  return patchesOf(b, n, shape, window, strides, Shape(window.size(), 1));
}

/// (the input's shape, gradient)
Values lowerAveragePoolGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value shape = enterShape(b, format, n[0]);
  return format.leave(poolPatches(b, n, shape, 2).meanGradient(format.enter(n[1])));
}

/// (input, output, gradient)
Values lowerMaxPoolGradient(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = format.enter(n[0]);
  return format.leave(poolPatches(b, n, b.shape(x), 3).maxGradient(x, format.enter(n[2])));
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
