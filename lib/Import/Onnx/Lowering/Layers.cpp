// Convolutions, pools and norms.
#include "Dialect/NN/IR/ChannelOps.h"
#include "Import/Layers/Axes.h"
#include "Import/Layers/Math.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

Values lowerConvTranspose(Call &c) {
  const int64_t rank = rankOf(c[0]) - 2;
  PaddedWindow window = windowOf(c);
  window.kernelSize = Shape(Dims(shapeOf(c[1])).drop_front(std::min<int64_t>(2, rankOf(c[1]))));
  window = window.forRank(rank);
  const Shape extra = PaddedWindow{.after = c.ints("output_padding")}.forRank(rank).after;
  const Shape asked = c.ints("output_shape");
  const auto automatic = std::exchange(window.automatic, PaddedWindow::Automatic::No);
  for (int64_t i = 0; i < rank; ++i) {
    if (!asked.empty() || automatic != PaddedWindow::Automatic::No) {
      int64_t total = window.reach(i) + extra[i] - window.strides[i];
      if (!asked.empty()) {
        LATHE_REQUIRE(dimOf(c[0], i + 2) != kDynamic && asked.size() >= rank,
                      "with an output_shape, the sizes of its input must be known");
        total = addDims(total + dimOf(c[0], i + 2) * window.strides[i], -asked.end()[i - rank]);
      }
      const bool isUpper = automatic == PaddedWindow::Automatic::Upper;
      window.before[i] = std::max<int64_t>(0, isUpper ? total / 2 : total - total / 2);
      window.after[i] = total - window.before[i];
    }
    window.after[i] -= extra[i];
  }
  return convolveTransposed(c.b, c[0], c[1], c.optional(2), window, c.integer("group", 1));
}

Expr convolution(Call &c) {
  return {c.b, convolve(c.b, c[0], c[1], c.optional(2), windowOf(c), c.integer("group", 1))};
}

Values lowerFusedConv(Call &c) {
  const Expr sum = c.optional(3) ? convolution(c) + c[3] : convolution(c);
  const SmallVector<float> given = c.reals("activation_params");
  size_t used = 0;
  return activate(sum, c.text("activation"),
                  [&](double usual) { return used < given.size() ? given[used++] : usual; });
}

Values lowerMaxPool(Call &c) {
  Builder &b = c.b;
  const PaddedWindow window = windowOf(c);
  const bool isColumnMajor = c.flag("storage_order");
  const Value pooled = maxPool(b, c[0], window);
  if (!c.wants(1))
    return {pooled, Value()};
  const int64_t rank = rankOf(c[0]);
  const Value size = sizesOf(b, c[0], 2);
  Value positions = maxPoolPositions(b, c[0], window);
  if (isColumnMajor)
    positions = flatPositions(b, b.make<ReverseOp>(coordinatesOf(b, positions, size), b.ints(rank)),
                              b.make<ReverseOp>(size, b.ints(0)));
  const Value planes =
      b.add(b.mul(positionsAlong(b, pooled, 0), b.dim(pooled, 1)), positionsAlong(b, pooled, 1));
  return {pooled,
          b.cast(b.add(positions, b.mul(planes, b.reduce(Reduction::Prod, size, 0))), DType::I64)};
}

Values lowerMaxUnpool(Call &c) {
  Builder &b = c.b;
  const PaddedWindow window = windowOf(c).forRank(rankOf(c[0]) - 2);
  SmallVector<Size> parts{sizesOf(b, c[0], 0, 2)};
  for (auto [i, stride] : llvm::enumerate(window.strides))
    parts.push_back(b.add(b.mul(b.dim(c[0], static_cast<int64_t>(i) + 2), b.index(stride)),
                          b.index(window.reach(i) - stride - window.before[i] - window.after[i])));
  const Value shape = c.optional(2) ? narrowInts(b, c[2]) : sizes(b, parts);
  const Value zeros = flatten(b, b.fill(shape, dtypeOf(c[0].value), 0));
  return b.reshape(scatterAlong(b, zeros, flatten(b, c[1]), flatten(b, c[0]), 0), shape);
}

Values lowerLpPool(Call &c) {
  const auto power = static_cast<double>(c.integer("p", 2));
  const Value sums = meanPool(c.b, abs(c[0]).apply(Binary::Pow, power), windowOf(c), true, 1);
  return c.b.binary(Binary::Pow, sums, 1 / power);
}

Values lowerBatchNorm(Call &c) {
  const double epsilon = c.real("epsilon", 1e-5F);
  const double momentum = c.real("momentum", 0.9F);
  LATHE_REQUIRE(c.flag("spatial", true), "statistics for each place are not supported");
  const Expr x = rankOf(c[0]) == 1 ? c[0].expand(1) : c[0];
  auto finish = [&](Expr y) { return rankOf(c[0]) == 1 ? c.b.squeeze(y, 1) : y.value; };
  if (!c.flag("training_mode"))
    return finish(batchNorm(x, c[3], c[4], epsilon, c[1], c[2]));
  const Shape others = concatDims({0, iota(2, rankOf(x))});
  const Expr mean = meanOf(x, others, false);
  const Expr variance = varianceOf(x, others, false);
  return {finish(batchNorm(x, mean, variance, epsilon, c[1], c[2])),
          c[3] * momentum + mean * (1 - momentum), c[4] * momentum + variance * (1 - momentum)};
}

Shape trailingAxes(Call &c) {
  return iota(resolveAxis(c.integer("axis", -1), rankOf(c[0])), rankOf(c[0]));
}

Values lowerLayerNorm(Call &c) {
  const Shape axes = trailingAxes(c);
  const double epsilon = c.real("epsilon", 1e-5F);
  return {scaleAndShift(normalize(c[0], axes, epsilon), c[1], c.optional(2)),
          meanOf(c[0], axes).as(DType::F32),
          (varianceOf(c[0], axes) + epsilon).apply(Unary::Rsqrt).as(DType::F32)};
}

/// Before opset 21, the scale and the bias have one number for each group.
Values lowerGroupNorm(Call &c) {
  const int64_t groups = c.integer("num_groups");
  const Expr plain = groupNormalize(c[0], groups, c.real("epsilon", 1e-5F));
  auto perChannel = [&](Value x) {
    const Expr channels(c.b, c.b.dim(c[0], 1));
    return dimOf(x, 0) != groups
               ? x
               : c.b.gather(x, upTo(c.b, channels) / (channels / static_cast<double>(groups)));
  };
  return scaleChannels(plain, perChannel(c[1]), perChannel(c[2]));
}

Values lowerResponseNorm(Call &c) {
  Builder &b = c.b;
  const int64_t size = c.integer("size");
  const double bias = c.real("bias", 1);
  const double alpha = c.real("alpha", 1e-4F);
  const double beta = c.real("beta", 0.75);
  if (size % 2 == 1 && rankOf(c[0]) == 4)
    return toChannelsFirst(b, b.make<LocalResponseNormOp>(toChannelsLast(b, c[0]), size / 2, bias,
                                                          alpha / static_cast<double>(size), beta));
  const Value squares = b.expandDims(b.mergeAxes(c[0] * c[0], {1, 1, rankOf(c[0]) - 2}), 1);
  const Value means = meanPool(
      b, squares, {.kernelSize{size, 1}, .before{(size - 1) / 2, 0}, .after{size / 2, 0}}, true);
  return c[0] / (Expr(b, b.reshape(means, b.shape(c[0]))) * alpha + bias).apply(Binary::Pow, beta);
}

Values lowerCausalConv(Call &c) {
  Builder &b = c.b;
  const PaddedWindow window =
      PaddedWindow{.kernelSize{dimOf(c[1], -1)}, .dilations{c.integer("dilation", 1)}}.forRank(1);
  const int64_t kept = window.reach(0) - 1;
  const Value whole =
      c.optional(3) ? b.concat({c[3], c[0]}, 2) : padAlong(b, c[0], 2, kept, int64_t{0});
  const Expr y(b, convolve(b, whole, c[1], c.optional(2), window, dimOf(c[1], 0)));
  return {c.choice("activation", {"none", "silu", "swish"}) == 0 ? y : y.apply(Unary::Swish),
          sliceAlong(b, whole, 2, b.dim(c[0], 2), kept)};
}

} // namespace

PaddedWindow windowOf(Call &c) {
  using enum PaddedWindow::Automatic;
  const Shape pads = c.ints("pads");
  const size_t automatic = c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const size_t half = automatic == 0 ? pads.size() / 2 : 0;
  return {c.ints("kernel_shape"),
          c.ints("strides"),
          c.ints("dilations"),
          Shape(Dims(pads).take_front(half)),
          Shape(Dims(pads).take_back(half)),
          std::array{No, No, Upper, Lower}[automatic],
          c.flag("ceil_mode") && automatic < 2};
}

void addLayerOps(Operators &rows) {
  rows.addWidened("Conv", [](Call &c) -> Values { return convolution(c); });
  rows.addWidened("com.microsoft.FusedConv", lowerFusedConv);
  rows.addWidened("ConvTranspose", lowerConvTranspose);
  rows.addWidened("CausalConvWithState", lowerCausalConv);
  rows.addWidened("MaxPool", lowerMaxPool);
  rows.add("MaxUnpool", lowerMaxUnpool);
  rows.addWidened("AveragePool", [](Call &c) -> Values {
    return meanPool(c.b, c[0], windowOf(c), c.flag("count_include_pad"));
  });
  rows.addWidened("LpPool", lowerLpPool);
  rows.addWidened("GlobalAveragePool",
                  [](Call &c) -> Values { return meanOf(c[0], iota(2, rankOf(c[0]))); });
  rows.add("GlobalMaxPool", [](Call &c) -> Values {
    return c.b.reduce(Reduction::Max, c[0], iota(2, rankOf(c[0])), true);
  });
  rows.addWidened("GlobalLpPool", [](Call &c) -> Values {
    return vectorNorm(c[0], static_cast<double>(c.integer("p", 2)), iota(2, rankOf(c[0])), true);
  });
  rows.addWidened("Col2Im", [](Call &c) -> Values {
    PaddedWindow window = windowOf(c);
    window.kernelSize = c.constantIntsIn("block_shape", 2);
    return columnsToImage(c.b, c[0], c.constantIntsIn("image_shape", 1), window);
  });
  rows.add("DepthToSpace", [](Call &c) -> Values {
    return depthToSpace(c.b, c[0], c.integer("blocksize"), c.choice("mode", {"DCR", "CRD"}) == 0);
  });
  rows.add("SpaceToDepth", [](Call &c) -> Values {
    return spaceToDepth(c.b, c[0], c.integer("blocksize"), c.choice("mode", {"DCR", "CRD"}) == 0);
  });

  rows.addWidened("BatchNormalization", lowerBatchNorm);
  rows.addWidened("LayerNormalization", lowerLayerNorm);
  rows.addWidened("GroupNormalization", lowerGroupNorm);
  rows.addWidened("InstanceNormalization", [](Call &c) -> Values {
    return scaleChannels(normalize(c[0], iota(2, rankOf(c[0])), c.real("epsilon", 1e-5F)), c[1],
                         c[2]);
  });
  rows.addWidened("RMSNormalization SimplifiedLayerNormalization", [](Call &c) -> Values {
    return scaleAndShift(rmsNormalize(c[0], trailingAxes(c), c.real("epsilon", 1e-5F)), c[1], {});
  });
  rows.addWidened("MeanVarianceNormalization", [](Call &c) -> Values {
    const Shape axes = c.has("axes") ? c.ints("axes") : Shape{0, 2, 3};
    return (c[0] - meanOf(c[0], axes)) / (sqrt(varianceOf(c[0], axes)) + c.real("epsilon", 1e-9F));
  });
  rows.addWidened("LpNormalization", [](Call &c) -> Values {
    const Expr norm =
        vectorNorm(c[0], static_cast<double>(c.integer("p", 2)), c.integer("axis", -1), true);
    return c[0] / equal(norm, 0.0).choose(1, norm);
  });
  rows.addWidened("LRN", lowerResponseNorm);
}

} // namespace lathe::onnx
