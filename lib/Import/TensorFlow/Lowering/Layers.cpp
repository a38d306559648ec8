// The layers of neural networks.
#include "Dialect/NN/Build/Idioms.h"
#include "Import/TensorFlow/Lowering/Images.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// TensorFlow's filter is [kernel..., inputs, outputs].
Values lowerConv(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const int64_t rank = rankOf(n[1]);
  Value x = format.enter(n[0]);
  const Padding padding = format.pad(x);
  return format.leave(b.make<ConvOp>(x, b.moveAxis(n[1], -1, 0), Value(),
                                     format.spatial("strides", rank),
                                     format.spatial("dilations", rank), padding));
}

Values lowerDepthwiseConv(Builder &b, Node &n) {
  LATHE_REQUIRE(rankOf(n[1]) == 4, "its filter is ", specOf(n[1]), ", not of rank 4");
  const ImageFormat format(b, n);
  Value x = format.enter(n[0]);
  const Padding padding = format.pad(x);
  return format.leave(b.make<DepthwiseConvOp>(x, b.mergeAxes(n[1], {0, 1, 1, 2}), Value(),
                                              format.spatial("strides", 4),
                                              format.spatial("dilations", 4), padding));
}

/// (result shape, filter [kernel..., outputs, inputs], x)
Values lowerTransposeConv(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const int64_t rank = rankOf(n[1]);
  Value shape = b.asInts(n[0]);
  const Value x = format.enter(n[2]);
  if (rank == 4 && dimOf(shape, 0) == 2)
    shape = sizes(b, {b.dims(x, 0), shape, b.dims(n[1], -2)});
  else if (format.channelsFirst)
    shape = b.gather(shape, b.ints(concatDims({{0}, iota(2, rank), {1}})));
  auto convolve = [&](Value resultShape, Padding padding) {
    return b.make<TransposeConvOp>(x, b.moveAxis(n[1], -2, 0), resultShape, Value(),
                                   format.spatial("strides", rank),
                                   format.spatial("dilations", rank), padding);
  };
  if (n.text("padding") != "EXPLICIT")
    return format.leave(convolve(shape, parseKind<Padding>(n.text("padding").lower())));
  const Shape amounts = format.spatial(n.ints("explicit_paddings"), 2);
  LATHE_REQUIRE(amounts.size() == 4, "the padding ", show(amounts), " is not for two axes");
  const Value padded =
      convolve(b.add(shape, b.ints({0, amounts[0] + amounts[1], amounts[2] + amounts[3], 0})),
               Padding::Valid);
  return format.leave(b.make<SliceOp>(padded, b.ints({0, amounts[0], amounts[2], 0}), shape));
}

template <Reduction Kind>
Values lowerPool(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  Value x = format.enter(n[0]);
  const Padding padding = format.pad(x, -kInfinity);
  const bool asOperands = n.operands.size() > 1;
  const Shape window = asOperands ? n.constantInts(1, "the window") : n.ints("ksize");
  const Shape strides = asOperands ? n.constantInts(2, "the strides") : n.ints("strides");
  // The one window over channels that TensorFlow has: groups that do not overlap.
  if (!format.channelsFirst && window.size() == 4 && window == strides && window[3] > 1 &&
      elementCount(window) == window[3])
    return b.reduce(Kind, b.reshape(x, sizes(b, {sizesOf(b, x, 0, 3), -1, window[3]})), 4);
  return format.leave(
      b.make<PoolOp>(x, Kind, format.spatial(window), format.spatial(strides), padding));
}

Values lowerBiasAdd(Builder &b, Node &n) {
  Value bias = n[1];
  if (ImageFormat(b, n).channelsFirst)
    for (int64_t axis = 2; axis < rankOf(n[0]); ++axis)
      bias = b.expandDims(bias, -1);
  return b.add(n[0], bias);
}

/// (x, scale, offset, mean, variance)
Values lowerBatchNorm(Builder &b, Node &n) {
  const ImageFormat format(b, n);
  const Value x = b.cast(format.enter(n[0]), dtypeOf(n[1]));
  Value mean = n[3];
  Value variance = n[4];
  Value runningMean = mean;
  Value runningVariance = variance;
  if (n.flag("is_training", true)) {
    const Shape axes = iota(0, rankOf(x) - 1);
    mean = b.reduce(Reduction::Mean, x, axes);
    variance = b.reduce(Reduction::Mean, b.binary(Binary::SquaredDifference, x, mean), axes);
    const Value count = b.cast(b.reduce(Reduction::Prod, b.dims(x, axes), 0), dtypeOf(x));
    const double weight = n.real("exponential_avg_factor", 1);
    auto update = [&](Value old, Value fresh) {
      return weight == 1 ? fresh : b.add(b.mul(old, 1 - weight), b.mul(fresh, weight));
    };
    runningMean = update(n[3], mean);
    runningVariance = update(n[4], b.mul(variance, b.div(count, b.max(b.sub(count, 1), 1))));
  }
  const Value scale = b.mul(b.unary(Unary::Rsqrt, b.add(variance, n.real("epsilon", 1e-4))), n[1]);
  const Value y = isConstant(mean) ? b.add(b.mul(x, scale), b.sub(n[2], b.mul(mean, scale)))
                                   : b.add(b.mul(b.sub(x, mean), scale), n[2]);
  return {format.leave(b.cast(y, dtypeOf(n[0]))),
          runningMean,
          runningVariance,
          mean,
          variance,
          b.scalar(dtypeOf(x), 0)};
}

} // namespace

void addLayerOps(Operators &rows) {
  rows.add("Conv2D Conv3D", lowerConv);
  rows.add("DepthwiseConv2dNative", lowerDepthwiseConv);
  rows.add("Conv2DBackpropInput Conv3DBackpropInputV2", lowerTransposeConv);
  rows.add("MaxPool MaxPoolV2 MaxPool3D", lowerPool<Reduction::Max>);
  rows.add("AvgPool AvgPool3D", lowerPool<Reduction::Mean>);
  rows.add("BiasAdd BiasAddV1", lowerBiasAdd);
  rows.add("FusedBatchNorm FusedBatchNormV2", lowerBatchNorm,
           "y batch_mean batch_variance reserve_space_1 reserve_space_2");
  rows.add("FusedBatchNormV3", lowerBatchNorm,
           "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3");
  rows.add("Softmax", [](Builder &b, Node &n) -> Values { return b.make<SoftmaxOp>(n[0], false); });
  rows.add("LogSoftmax",
           [](Builder &b, Node &n) -> Values { return b.make<SoftmaxOp>(n[0], true); });
  rows.add("LeakyRelu", [](Builder &b, Node &n) -> Values {
    return b.binary(Binary::Prelu, n[0], n.real("alpha", 0.2F));
  });
  rows.add("ResizeBilinear", [](Builder &b, Node &n) -> Values {
    return lowerResize(b, n, Interpolation::Bilinear, b.cast(n[0], DType::F32));
  });
  rows.add("ResizeNearestNeighbor", [](Builder &b, Node &n) -> Values {
    return lowerResize(b, n, Interpolation::Nearest, n[0]);
  });
}

} // namespace lathe::tf
