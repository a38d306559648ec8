// Convolutions, pools and resampling. Each also takes an input without its batch axis.
#include "Import/Layers/Convolutions.h"
#include "Import/Detection.h"
#include "Import/Layers/Resampling.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

/// Gives `work` the input as [batch, channels, spatial...].
Values batched(Call &c, Value x, int64_t rank, function_ref<Values(Value)> work) {
  const bool lacksBatch = rankOf(x) == rank + 1;
  LATHE_REQUIRE(lacksBatch || rankOf(x) == rank + 2, "its input ", specOf(x),
                " has the wrong rank");
  Values results = work(lacksBatch ? c.b.expandDims(x, 0) : x);
  for (Value &result : results)
    result = result && lacksBatch ? c.b.squeeze(result, 0) : result;
  return results;
}

PaddedWindow windowOf(Call &c, bool isPool = false) {
  PaddedWindow window{.kernelSize = c.ints("kernel_size"),
                      .dilations = c.ints("dilation"),
                      .roundsUp = c.flag("ceil_mode")};
  window.strides = c.ints("stride", isPool ? window.kernelSize : Shape());
  if (c.node.op->hasAttrOfType<mlir::StringAttr>("padding"))
    window.automatic =
        c.text("padding") == "same" ? PaddedWindow::Automatic::Upper : PaddedWindow::Automatic::No;
  else
    window.before = window.after = c.ints("padding");
  return window;
}

Values lowerConvolution(Call &c, bool isTransposed) {
  c.ignore({"benchmark", "deterministic", "allow_tf32"});
  const int64_t rank = rankOf(c["weight"]) - 2;
  PaddedWindow window = windowOf(c).forRank(rank);
  const Shape extra = PaddedWindow{.after = c.ints("output_padding")}.forRank(rank).after;
  for (auto [after, more] : llvm::zip(window.after, extra))
    after -= isTransposed ? more : 0;
  return batched(c, c.x(), rank, [&](Value x) {
    return (isTransposed ? convolveTransposed : convolve)(
        c.b, x, c["weight"], c.optionalOperand("bias"), window, c.integer("groups", 1));
  });
}

Values lowerMaxPool(Call &c, int64_t rank) {
  const PaddedWindow window = windowOf(c, true);
  return batched(c, c.x(), rank, [&](Value x) -> Values {
    return {maxPool(c.b, x, window), c.wants(1) ? maxPoolPositions(c.b, x, window) : Value()};
  });
}

Values lowerMeanPool(Call &c, int64_t rank) {
  const auto divisor =
      c.has("divisor_override") ? std::optional(c.real("divisor_override")) : std::nullopt;
  return batched(c, isInteger(c.working()) ? c.x().as(DType::F64) : c.x(), rank, [&](Value x) {
    return meanPool(c.b, x, windowOf(c, true), c.flag("count_include_pad", true), divisor);
  });
}

/// Where each of `count` windows along an axis reads, as [windows, longest], and which of that
/// counts.
std::pair<Expr, Expr> adaptiveWindows(Builder &b, Value x, int64_t axis, int64_t count) {
  const Expr length(b, b.dim(x, axis));
  const auto parts = static_cast<double>(count);
  const Expr windows = upTo(b, b.index(count)).expand(1);
  const Expr places = windows * length / parts + upTo(b, (length + (parts - 1)) / parts + 1);
  const Expr ends = ((windows + 1) * length + (parts - 1)) / parts;
  return {min(places, ends - 1), places < ends};
}

Values lowerAdaptivePool(Call &c, int64_t rank, Reduction kind) {
  Builder &b = c.b;
  const Shape counts = PaddedWindow{.kernelSize = c.ints("output_size")}.forRank(rank).kernelSize;
  return batched(c, c.x(), rank, [&](Value x) -> Values {
    if (elementCount(counts) == 1 && !c.wants(1))
      return b.reduce(kind, x, iota(2, rank + 2), true);
    PaddedWindow even;
    for (int64_t i = 0; i < rank && dimOf(x, i + 2) > 0 && dimOf(x, i + 2) % counts[i] == 0; ++i)
      even.kernelSize.push_back(even.strides.emplace_back(dimOf(x, i + 2) / counts[i]));
    if (even.strides.size() == rank && kind == Reduction::Mean)
      return meanPool(b, x, even, true);
    if (even.strides.size() == rank)
      return {maxPool(b, x, even), c.wants(1) ? maxPoolPositions(b, x, even) : Value()};
    const Value plane = sizesOf(b, x, 2);
    Value positions = b.broadcastTo(
        b.reshape(countTo(b, b.reduce(Reduction::Prod, plane, 0)), plane), b.shape(x));
    // From the last axis on, so that the first maximum in row-major order wins.
    for (int64_t axis = rank + 1; axis >= 2; --axis) {
      const auto [places, isInside] = adaptiveWindows(b, x, axis, counts[axis - 2]);
      const Expr windows(b, b.gather(x, places, axis));
      if (kind == Reduction::Mean) {
        const Expr mask(b, withTrailingAxes(b, isInside, rank + 3 - axis));
        x = mask.choose(windows, 0.0).sum(axis + 1) / mask.as(c.working()).sum(1);
        continue;
      }
      const Expr best(b, b.make<ArgReduceOp>(windows.value, b.index(axis + 1), kind, DType::I32));
      positions = b.squeeze(
          takeAlong(b, b.gather(positions, places, axis), best.expand(axis + 1), axis + 1),
          axis + 1);
      x = b.reduce(kind, windows, axis + 1);
    }
    return {x, positions};
  });
}

/// Each value goes to the position that its index names in its channel.
Value unpool(Builder &b, Value x, Value indices, Value shape, int64_t rank,
             std::optional<Binary> combine) {
  const int64_t kept = rankOf(x) - rank;
  auto rows = [&](Value y) { return b.mergeAxes(y, {kept, rank}); };
  return b.reshape(
      scatterAlong(b, rows(b.fill(shape, dtypeOf(x), 0)), rows(indices), rows(x), 1, combine),
      shape);
}

Values lowerUpsample(Call &c, int64_t rank, Resampling how) {
  Builder &b = c.b;
  if (c.flag("align_corners") && !how.antialiases)
    how.coordinates = Resampling::Coordinates::Corners;
  SmallVector<double> scales = c.reals("scale_factors");
  const std::array<StringRef, 3> names{"scales_d", "scales_h", rank == 1 ? "scales" : "scales_w"};
  for (const StringRef name : ArrayRef(names).take_back(scales.empty() ? rank : 0))
    scales.push_back(c.real(name, 0));
  LATHE_REQUIRE(scales.size() == rank && rankOf(c.self()) == rank + 2,
                "its sizes do not suit its input");
  SmallVector<ResizedAxis> axes;
  for (int64_t i = 0; i < rank; ++i) {
    const Value scale = scales[i] > 0 ? b.scalar(DType::F32, scales[i]) : Value();
    Value length = c.has("output_size") ? elementOf(b, c.shape("output_size"), i) : Value();
    LATHE_REQUIRE(length || scale, "it has no size and no scale");
    if (const int64_t known = c.declared().dim(i + 2); known != kDynamic)
      length = b.index(known);
    length = length ? length : scaledLength(b, b.dim(c.self(), i + 2), scale);
    const bool keepsLength = uniformValue(length) == static_cast<double>(dimOf(c.self(), i + 2));
    axes.push_back({i + 2, length, c.flag("align_corners") || keepsLength ? Value() : scale});
    // With antialiasing, aligned corners change only the scale.
    if (c.flag("align_corners") && how.antialiases) {
      LATHE_REQUIRE(uniformValue(length) > 1 && dimOf(c.self(), i + 2) > 1,
                    "its sizes must be known, and above 1");
      axes.back().scale =
          (Expr(b, length) - 1).as(DType::F32) / static_cast<double>(dimOf(c.self(), i + 2) - 1);
    }
  }
  return resample(b, c.x(), axes, how);
}

Values lowerGridSampler(Call &c) {
  constexpr std::array kFilters{Filter::Linear, Filter::Nearest, Filter::Cubic};
  return sampleGrid(c.b, c.x(), c["grid"],
                    {kFilters[resolveAxis(c.integer("interpolation_mode"), 3)],
                     static_cast<Border>(resolveAxis(c.integer("padding_mode"), 3)),
                     c.flag("align_corners")});
}

/// Any axes before the last three are the batch.
Values lowerShuffle(Call &c, bool spreads) {
  Builder &b = c.b;
  const int64_t batch = rankOf(c.self()) - 3;
  LATHE_REQUIRE(batch >= 0, "it needs three axes");
  const Value x = b.mergeAxes(c.self(), {batch, 1, 1, 1});
  const Value y = spreads ? depthToSpace(b, x, c.integer("upscale_factor"), false)
                          : spaceToDepth(b, x, c.integer("downscale_factor"), false);
  return batch == 1 ? y : reshapeAxes(b, y, 0, 1, {sizesOf(b, c.self(), 0, batch)});
}

void addUpsampleOps(Operators &rows) {
  using Coordinates = Resampling::Coordinates;
  auto add = [&](const std::string &name, int64_t rank, const Resampling &how) {
    rows.add(name, [=](Call &c) { return lowerUpsample(c, rank, how); });
  };
  for (const int64_t rank : {1, 2, 3}) {
    add(cat("upsample_nearest", rank, "d"), rank, {Filter::Nearest, Coordinates::Asymmetric});
    add(cat("_upsample_nearest_exact", rank, "d"), rank, {Filter::Nearest, Coordinates::Shifted});
    add(cat("upsample_", std::array{"", "bi", "tri"}[rank - 1], "linear", rank, "d"), rank,
        {Filter::Linear});
  }
  add("upsample_bicubic2d", 2, {Filter::Cubic});
  for (const auto &[name, filter] : {std::pair("_upsample_bilinear2d_aa", Filter::Linear),
                                     {"_upsample_bicubic2d_aa", Filter::Cubic}})
    add(name, 2,
        {.filter = filter, .cubicCoefficient = -0.5, .antialiases = true, .excludesOutside = true});
}

} // namespace

void addConvolutionOps(Operators &rows) {
  addUpsampleOps(rows);
  rows.add("convolution _convolution conv1d conv2d conv3d",
           [](Call &c) { return lowerConvolution(c, c.flag("transposed")); });
  rows.add("conv_transpose1d conv_transpose2d conv_transpose3d",
           [](Call &c) { return lowerConvolution(c, true); });
  for (const int64_t rank : {1, 2, 3}) {
    rows.add(cat("max_pool", rank, "d max_pool", rank, "d_with_indices"),
             [rank](Call &c) { return lowerMaxPool(c, rank); });
    rows.add(cat("avg_pool", rank, "d"), [rank](Call &c) { return lowerMeanPool(c, rank); });
    rows.add(cat("adaptive_avg_pool", rank, "d _adaptive_avg_pool", rank, "d"),
             [rank](Call &c) { return lowerAdaptivePool(c, rank, Reduction::Mean); });
    rows.add(cat("adaptive_max_pool", rank, "d"),
             [rank](Call &c) { return lowerAdaptivePool(c, rank, Reduction::Max); });
  }
  for (const int64_t rank : {2, 3})
    rows.add(cat("max_unpool", rank, "d"), [rank](Call &c) -> Values {
      c.ignore({"stride", "padding"});
      const Value shape =
          sizes(c.b, {sizesOf(c.b, c.self(), 0, rankOf(c.self()) - rank), c.shape("output_size")});
      return unpool(c.b, c.self(), c.tensor("indices"), shape, rank, {});
    });
  rows.add("max_pool2d_with_indices_backward", [](Call &c) -> Values {
    windowOf(c, true);
    return unpool(c.b, c["grad_output"], c.tensor("indices"), c.b.shape(c.tensor("self")), 2,
                  Binary::Add);
  });
  rows.add("im2col", [](Call &c) {
    return batched(c, c.self(), 2, [&](Value x) { return imageToColumns(c.b, x, windowOf(c)); });
  });
  rows.add("col2im", [](Call &c) {
    return batched(c, c.x(), 1, [&](Value x) {
      return columnsToImage(c.b, x, c.ints("output_size"), windowOf(c));
    });
  });
  rows.add("pixel_shuffle", [](Call &c) { return lowerShuffle(c, true); });
  rows.add("pixel_unshuffle", [](Call &c) { return lowerShuffle(c, false); });
  rows.add("channel_shuffle native_channel_shuffle", [](Call &c) -> Values {
    const Value grouped =
        reshapeAxes(c.b, c.self(), 1, 2,
                    {c.size("groups").value, c.b.div(c.b.dim(c.self(), 1), c.size("groups"))});
    return c.b.reshape(c.b.moveAxis(grouped, 1, 2), c.b.shape(c.self()));
  });
  rows.add("grid_sampler grid_sampler_2d grid_sampler_3d", lowerGridSampler);
  rows.add("affine_grid_generator", [](Call &c) -> Values {
    return affineGrid(c.b, c.x(), c.b.slice(c.shape("size"), 0, 2, -1), c.flag("align_corners"));
  });
  rows.add("torchvision::roi_align", [](Call &c) -> Values {
    Builder &b = c.b;
    const Expr corners = Expr(b, b.slice(c["rois"], 1, 1, 4)) * c.real("spatial_scale") -
                         (c.flag("aligned") ? 0.5 : 0);
    return alignRegions(b, c.x(), corners, b.cast(takeOne(b, c["rois"], 1, b.index(0)), DType::I32),
                        {c.integer("pooled_height"), c.integer("pooled_width")},
                        c.integer("sampling_ratio"), c.flag("aligned"));
  });
  rows.add("torchvision::nms", [](Call &c) -> Values {
    Builder &b = c.b;
    const auto overlap =
        std::min(static_cast<float>(c.real("iou_threshold")), std::nextafter(1.0F, 0.0F));
    const auto [positions, count] =
        suppressOnce(b, c.tensor("dets"), c.tensor("scores"), b.dim(c.tensor("scores"), 0), overlap,
                     b.scalar(DType::F32, -kInfinity));
    return sliceAlong(b, positions, 0, int64_t{0}, count);
  });
}

} // namespace lathe::torch
