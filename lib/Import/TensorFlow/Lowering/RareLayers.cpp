// The rarer layers and losses.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/Build/Windows.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Images.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

Value lowestOf(Builder &b, Value x) {
  return b.constant(kernels::identityOf(Reduction::Max, dtypeOf(x)));
}

/// The positions count through the input, flattened with or without its batch axis.
Values lowerMaxPoolWithArgmax(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = n[0];
  const SlidingWindow window{format.spatial(n.ints("ksize")),
                             format.spatial(n.ints("strides")),
                             {1, 1},
                             parseKind<Padding>(n.text("padding").lower())};
  const Value pooled =
      b.make<PoolOp>(x, Reduction::Max, window.kernelSize, window.strides, window.padding);
  const Value tap = b.make<ArgReduceOp>(b.stack(pixelsUnderTaps(b, x, window, lowestOf(b, x)), 0),
                                        b.index(0), Reduction::Max, DType::I32);
  auto coordinate = [&](int64_t axis, Binary fromTap) {
    const Value stride = b.index(window.strides[axis - 1]);
    const Value reach =
        b.add(b.mul(b.sub(b.dim(pooled, axis), 1), stride), b.index(window.kernelSize[axis - 1]));
    const Value padding = b.div(b.max(b.sub(reach, b.dim(x, axis)), 0.0), 2);
    return b.add(b.binary(fromTap, tap, b.index(window.kernelSize[1])),
                 b.sub(b.mul(positionsAlong(b, pooled, axis), stride), padding));
  };
  Value position = coordinate(1, Binary::FloorDiv);
  if (n.flag("include_batch_in_index"))
    position = b.add(position, b.mul(positionsAlong(b, x, 0), b.dim(x, 1)));
  position = b.add(b.mul(position, b.dim(x, 2)), coordinate(2, Binary::FloorMod));
  position = b.add(b.mul(position, b.dim(x, 3)), positionsAlong(b, x, 3));
  return {pooled, b.cast(position, n.dtype("Targmax", DType::I64))};
}

Values lowerDilation(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const SlidingWindow window{{dimOf(n[1], 0), dimOf(n[1], 1)},
                             format.spatial("strides", 4),
                             format.spatial("rates", 4),
                             parseKind<Padding>(n.text("padding").lower())};
  const Value heights = b.mergeAxes(n[1], {2, 1});
  Value result;
  for (int64_t tap = 0; const Value pixels : pixelsUnderTaps(b, n[0], window, lowestOf(b, n[0]))) {
    const Value raised = b.add(pixels, elementOf(b, heights, tap++));
    result = result ? b.max(result, raised) : raised;
  }
  return result;
}

/// (x, mean, variance, offset, scale)
Values lowerGlobalBatchNorm(Builder &b, Node &n) {
  Value scale = b.unary(Unary::Rsqrt, b.add(n[2], n.real("variance_epsilon")));
  if (n.flag("scale_after_normalization"))
    scale = b.mul(scale, n[4]);
  return b.add(b.mul(b.sub(n[0], n[1]), scale), n[3]);
}

Value padAndConvolve(Builder &b, const Node &n, Value x, Value amounts, Value filter) {
  const Value padded = b.make<MirrorPadOp>(x, amounts, parseKind<Mirror>(n.text("mode").lower()));
  return b.make<ConvOp>(padded, b.moveAxis(filter, -1, 0), Value(),
                        ImageFormat(b, n).spatial("strides", 4), Shape{1, 1},
                        parseKind<Padding>(n.text("padding").lower()));
}

/// The loss, and its gradient with respect to the logits.
Values lowerCrossEntropy(Builder &b, Node &n) {
  const Value logits = b.broadcastTo(n[0], broadcastShapeOf(b, {n[0], n[1]}));
  const Value loss = b.reduce(Reduction::Sum, b.mul(n[1], b.make<SoftmaxOp>(logits, true)), 1);
  return {negate(b, loss), b.sub(b.make<SoftmaxOp>(logits, false), n[1])};
}

Values lowerSparseCrossEntropy(Builder &b, Node &n) {
  const Value isLabel = b.equal(b.expandDims(b.asInts(n[1]), 1), positionsAlong(b, n[0], 1));
  return {negate(b, b.gather(b.make<SoftmaxOp>(n[0], true), n[1], 1, 1)),
          b.sub(b.make<SoftmaxOp>(n[0], false), b.cast(isLabel, dtypeOf(n[0])))};
}

} // namespace

void addRareLayerOps(Operators &rows) {
  rows.add("MaxPoolWithArgmax", lowerMaxPoolWithArgmax, "output argmax");
  rows.add("Dilation2D", lowerDilation);
  rows.add("BatchNormWithGlobalNormalization", lowerGlobalBatchNorm);
  rows.add("LRN", [](Builder &b, Node &n) -> Values {
    return b.make<LocalResponseNormOp>(n[0], n.integer("depth_radius", 5), n.real("bias", 1),
                                       n.real("alpha", 1), n.real("beta", 0.5));
  });
  rows.add("FusedPadConv2D",
           [](Builder &b, Node &n) -> Values { return padAndConvolve(b, n, n[0], n[1], n[2]); });
  rows.add("FusedResizeAndPadConv2D", [](Builder &b, Node &n) -> Values {
    return padAndConvolve(b, n,
                          b.make<ResizeOp>(n[0], n[1], Interpolation::Bilinear,
                                           n.flag("resize_align_corners"), false),
                          n[2], n[3]);
  });
  rows.add("SoftmaxCrossEntropyWithLogits", lowerCrossEntropy, "loss backprop");
  rows.add("SparseSoftmaxCrossEntropyWithLogits", lowerSparseCrossEntropy, "loss backprop");
}

} // namespace lathe::tf
