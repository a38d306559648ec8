#include "Import/Layers/Convolutions.h"

#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Import/Layers/Axes.h"
#include "Import/Patches.h"

namespace lathe::nn {
namespace {

using Automatic = PaddedWindow::Automatic;

/// What a window adds around a channels-last image, as vectors for padOrCrop.
struct Margins {
  Margins(Builder &b, Value image, const PaddedWindow &window) {
    SmallVector<Size> own{0, 0};
    SmallVector<Size> rounded{0, 0};
    for (auto [i, stride] : llvm::enumerate(window.strides)) {
      const Expr size(b, b.dim(image, static_cast<int64_t>(i) + 1));
      const Expr same = size.with(samePadding(b, size, window.reach(i), stride));
      Expr before = size.with(b.index(window.before[i]));
      Expr after = size.with(b.index(window.after[i]));
      if (window.automatic != Automatic::No) {
        before = (window.automatic == Automatic::Upper ? same : same + 1) / 2;
        after = same - before;
      }
      Expr extra = size.with(0.0);
      const auto step = static_cast<double>(stride);
      const Expr spare = size + before + after - static_cast<double>(window.reach(i));
      if (window.roundsUp && stride > 1) {
        const Expr last = (spare + (step - 1)).apply(Binary::FloorDiv, step) * step;
        extra = (last < size + before).choose(last - spare, 0.0);
      }
      own.append({before.value, after.value});
      rounded.append({before.value, (after + extra).value});
      // Padding past the last window does not matter.
      const Expr places = (spare + extra).apply(Binary::FloorDiv, step) + 1;
      const Expr agrees = equal(before, same / 2) & equal(places, (size + (step - 1)) / step);
      isSame &=
          window.automatic == Automatic::Upper || uniformValue(agrees) == 1 ||
          (stride == 1 && uniformValue(equal(before, same / 2) & equal(before + after, same)) == 1);
    }
    own.append({0, 0});
    rounded.append({0, 0});
    stated = sizes(b, own);
    all = sizes(b, rounded);
  }

  [[nodiscard]] bool isNone() const { return uniformValue(all) == 0; }

  /// Without and with what rounding up adds.
  Value stated, all;
  /// Whether Padding::Same gives the same windows.
  bool isSame = true;
};

Value padBy(Builder &b, Value image, Value amounts, Term value = 0.0) {
  if (isConstant(amounts))
    return padOrCrop(b, image, amounts, PadMode::Constant, value);
  return b.make<PadOp>(image, b.reshape(amounts, {rankOf(image), 2}),
                       value.value ? value.value : b.scalar(dtypeOf(image), value.number));
}

/// [batch, places..., kernel elements, channels] of a padded channels-last image.
Value windowsOf(Builder &b, Value padded, const PaddedWindow &window) {
  const auto rank = static_cast<int64_t>(window.strides.size());
  const Patches patches(b, b.shape(padded),
                        {window.kernelSize, window.strides, window.dilations, Padding::Valid});
  return b.mergeAxes(patches.of(padded), concatDims({Shape(rank + 1, 1), {rank, 1}}));
}

Value reduceWindows(Builder &b, Reduction kind, Value padded, const PaddedWindow &window) {
  if (elementCount(window.dilations) > 1)
    return b.reduce(kind, windowsOf(b, padded, window), -2);
  return b.make<PoolOp>(padded, kind, window.kernelSize, window.strides, Padding::Valid);
}

/// One channel of one image, with the spatial sizes of `image`.
Value planeSizes(Builder &b, Value image) {
  return sizes(b, {1, sizesOf(b, image, 1, rankOf(image) - 1), 1});
}

Value countingPlane(Builder &b, Value shape) {
  return b.reshape(countTo(b, b.reduce(Reduction::Prod, shape, 0)), shape);
}

/// stride - 1 zeros between neighbours along each spatial axis of a channels-first tensor.
Value spreadApart(Builder &b, Value x, Dims strides) {
  for (int64_t axis = 2; const int64_t stride : strides) {
    if (stride > 1) {
      Shape counts(rankOf(x), 1);
      counts[axis] = 2;
      const Value spaced = padAlong(b, b.expandDims(x, axis + 1), axis + 1, stride - 1, int64_t{0});
      x = b.slice(b.mergeAxes(spaced, counts), axis, stride - 1, -1);
    }
    ++axis;
  }
  return x;
}

/// As a plain convolution of the spread input, since LiteRT has this one with neither groups nor
/// depth.
Value convolveSpread(Builder &b, Value x, Value weights, Value bias, PaddedWindow window,
                     int64_t groups) {
  const int64_t rank = rankOf(x);
  const Value grouped = reshapeAxes(b, weights, 0, 1, {groups, dimOf(weights, 0) / groups});
  const Value turned = b.mergeAxes(b.moveAxis(grouped, 2, 1), concatDims({2, Shape(rank - 1, 1)}));
  for (size_t i = 0; i < window.strides.size(); ++i) {
    window.before[i] = window.reach(i) - 1 - window.before[i];
    window.after[i] = window.reach(i) - 1 - window.after[i];
  }
  const Value spread = spreadApart(b, x, std::exchange(window.strides, {}));
  return convolve(b, spread, b.make<ReverseOp>(turned, b.ints(iota(2, rank))), bias, window,
                  groups);
}

PaddedWindow withKernelOf(Value x, Value weights, PaddedWindow window, int64_t groups) {
  LATHE_REQUIRE(rankOf(x) > 2 && rankOf(weights) == rankOf(x) && isStatic(shapeOf(weights)) &&
                    groups > 0 && dimOf(weights, 0) % groups == 0,
                "the weights ", specOf(weights), " in ", counted(groups, "group"), " do not suit ",
                specOf(x));
  window.kernelSize = Shape(Dims(shapeOf(weights)).drop_front(2));
  return window.forRank(rankOf(x) - 2);
}

/// The same channels with the two parts of their index swapped; `outer` counts the slower part.
Value swapChannelOrder(Builder &b, Value x, int64_t outer) {
  const int64_t channels = dimOf(x, -1);
  LATHE_REQUIRE(outer > 0 && channels > 0 && channels % outer == 0,
                "its channels must be known, and fill whole blocks");
  if (outer == 1 || outer == channels)
    return x;
  const Value order = b.transpose(b.reshape(b.ints(iota(0, channels)), {outer, -1}), {1, 0});
  return b.gather(x, flatten(b, order), -1);
}

} // namespace

Value toChannelsLast(Builder &b, Value x) { return b.moveAxis(x, 1, -1); }
Value toChannelsFirst(Builder &b, Value x) { return b.moveAxis(x, -1, 1); }

PaddedWindow PaddedWindow::forRank(int64_t rank) const {
  PaddedWindow full = *this;
  for (auto [list, usual] : {std::pair(&full.kernelSize, 1),
                             {&full.strides, 1},
                             {&full.dilations, 1},
                             {&full.before, 0},
                             {&full.after, 0}}) {
    if (list->size() <= 1 && rank > 0)
      list->assign(rank, list->empty() ? usual : int64_t{list->front()});
    LATHE_REQUIRE(rank > 0 && list->size() == rank &&
                      llvm::all_of(*list,
                                   [&](int64_t entry) {
                                     return llvm::isInt<28>(entry) && (usual == 0 || entry > 0);
                                   }),
                  "its window has ", show(*list), ", which does not suit ", rank, " spatial axes");
  }
  return full;
}

int64_t PaddedWindow::reach(size_t axis) const {
  return (kernelSize[axis] - 1) * dilations[axis] + 1;
}

Value convolve(Builder &b, Value x, Value weights, Value bias, PaddedWindow window,
               int64_t groups) {
  window = withKernelOf(x, weights, window, groups);
  LATHE_REQUIRE(dimOf(x, 1) == kDynamic || dimOf(x, 1) == groups * dimOf(weights, 1),
                "the weights ", specOf(weights), " do not suit ", specOf(x));
  Value image = toChannelsLast(b, x);
  const Margins margins(b, image, window);
  const Padding padding = margins.isSame && !margins.isNone() ? Padding::Same : Padding::Valid;
  if (padding == Padding::Valid)
    image = padBy(b, image, margins.all);
  if (groups > 1 && dimOf(weights, 1) == 1)
    return toChannelsFirst(b, b.make<DepthwiseConvOp>(image, b.moveAxis(weights, 0, -1), bias,
                                                      window.strides, window.dilations, padding));
  return toChannelsFirst(b, b.make<ConvOp>(image, toChannelsLast(b, weights), bias, window.strides,
                                           window.dilations, padding));
}

Value convolveTransposed(Builder &b, Value x, Value weights, Value bias, PaddedWindow window,
                         int64_t groups) {
  window = withKernelOf(x, weights, window, groups);
  if (groups > 1 || rankOf(x) > 4)
    return convolveSpread(b, x, weights, bias, window, groups);
  const Value image = toChannelsLast(b, x);
  bool isSame = true;
  for (auto [i, stride] : llvm::enumerate(window.strides))
    isSame &= window.before[i] + window.after[i] == window.reach(i) - stride &&
              window.reach(i) >= stride && window.before[i] == (window.reach(i) - stride) / 2;
  SmallVector<Size> shape{b.dim(x, 0)};
  Shape amounts{0, 0};
  for (auto [i, stride] : llvm::enumerate(window.strides)) {
    shape.push_back(b.add(b.mul(b.dim(image, static_cast<int64_t>(i) + 1), b.index(stride)),
                          b.index(isSame ? 0 : window.reach(i) - stride)));
    amounts.append({isSame ? 0 : -window.before[i], isSame ? 0 : -window.after[i]});
  }
  shape.push_back(dimOf(weights, 1));
  const bool grows = *llvm::max_element(amounts) > 0;
  const Value whole = b.make<TransposeConvOp>(
      image, b.moveAxis(weights, 0, -1), sizes(b, shape), grows ? Value() : bias, window.strides,
      window.dilations, isSame ? Padding::Same : Padding::Valid);
  const Value result = padOrCrop(b, whole, b.ints(concatDims({amounts, {0, 0}})));
  return toChannelsFirst(b, grows && bias ? b.add(result, bias) : result);
}

Value maxPool(Builder &b, Value x, const PaddedWindow &given) {
  if (isInteger(dtypeOf(x)) && sizeOf(dtypeOf(x)) <= 2)
    return b.cast(maxPool(b, b.cast(x, DType::F32), given), dtypeOf(x));
  const PaddedWindow window = given.forRank(rankOf(x) - 2);
  const Value image = toChannelsLast(b, x);
  const Margins margins(b, image, window);
  const bool isDense = elementCount(window.dilations) == 1;
  if (isDense && margins.isSame && !margins.isNone())
    return toChannelsFirst(
        b, b.make<PoolOp>(image, Reduction::Max, window.kernelSize, window.strides, Padding::Same));
  // Delegates and integer kernels take zeros and repeated edges more readily than -inf.
  Value padded;
  if (isDense && isNeverNegative(image))
    padded = padBy(b, image, margins.all);
  else if (isDense && isConstant(margins.all))
    padded = padOrCrop(b, image, margins.all, PadMode::Edge);
  else
    padded = padBy(b, image, margins.all, -kInfinity);
  return toChannelsFirst(b, reduceWindows(b, Reduction::Max, padded, window));
}

Value maxPoolPositions(Builder &b, Value x, const PaddedWindow &given) {
  const PaddedWindow window = given.forRank(rankOf(x) - 2);
  const Value image = toChannelsLast(b, x);
  const Value amounts = Margins(b, image, window).all;
  const Value windows = windowsOf(b, padBy(b, image, amounts, -kInfinity), window);
  const Value best = b.make<ArgReduceOp>(windows, b.index(-2), Reduction::Max, DType::I32);
  const Value places =
      windowsOf(b, padBy(b, countingPlane(b, planeSizes(b, image)), amounts), window);
  const Value firsts = b.mul(countingPlane(b, planeSizes(b, best)), b.dim(windows, -2));
  return toChannelsFirst(b, b.gather(flatten(b, places), b.add(firsts, best)));
}

Value meanPool(Builder &b, Value x, const PaddedWindow &given, bool countsPadding,
               std::optional<double> divisor) {
  const PaddedWindow window = given.forRank(rankOf(x) - 2);
  const Value image = toChannelsLast(b, x);
  const Margins margins(b, image, window);
  if (elementCount(window.dilations) == 1 && margins.isSame && !margins.isNone() &&
      !countsPadding && !divisor)
    return toChannelsFirst(b, b.make<PoolOp>(image, Reduction::Mean, window.kernelSize,
                                             window.strides, Padding::Same));
  Value means = reduceWindows(b, Reduction::Mean, padBy(b, image, margins.all), window);
  if (divisor) {
    means = b.mul(means, static_cast<double>(elementCount(window.kernelSize)) / *divisor);
  } else if (!margins.isNone() && (!countsPadding || window.roundsUp)) {
    const Value ones = b.fill(planeSizes(b, image), dtypeOf(x), 1);
    const Value counted = padBy(b, padBy(b, ones, margins.stated, countsPadding ? 1.0 : 0.0),
                                b.sub(margins.all, margins.stated));
    means = b.div(means, reduceWindows(b, Reduction::Mean, counted, window));
  }
  return toChannelsFirst(b, means);
}

Value imageToColumns(Builder &b, Value x, const PaddedWindow &given) {
  const int64_t rank = rankOf(x) - 2;
  const PaddedWindow window = given.forRank(rank);
  const Value image = toChannelsLast(b, x);
  const Value windows = windowsOf(b, padBy(b, image, Margins(b, image, window).all), window);
  return b.mergeAxes(b.transpose(b.mergeAxes(windows, {1, rank, 1, 1}), {0, 3, 2, 1}), {1, 2, 1});
}

Value columnsToImage(Builder &b, Value columns, Dims imageSize, const PaddedWindow &given) {
  const PaddedWindow window = given.forRank(static_cast<int64_t>(imageSize.size()));
  const int64_t pixels = elementCount(imageSize);
  // Counted from 1, so that the padding's pixels become -1 and are dropped.
  const Value numbered = b.add(countingPlane(b, b.ints(concatDims({{1, 1}, imageSize}))), 1);
  const Value targets = b.sub(flatten(b, imageToColumns(b, numbered, window)), 1);
  const Value rows = reshapeAxes(b, columns, 1, 3, {-1, b.dim(targets, 0)});
  const Value sums =
      reduceSegments(b, Reduction::Sum, b.moveAxis(rows, 2, 0), targets, b.index(pixels));
  return reshapeAxes(b, b.moveAxis(sums, 0, 2), 2, 3, {b.ints(imageSize)});
}

Value depthToSpace(Builder &b, Value x, int64_t block, bool blocksFirst) {
  LATHE_REQUIRE(block > 0 && llvm::isInt<16>(block), "its block size is ", block);
  Value image = toChannelsLast(b, x);
  if (!blocksFirst)
    image = swapChannelOrder(b, image, dimOf(x, 1) / (block * block));
  return block == 1 ? x : toChannelsFirst(b, b.make<DepthToSpaceOp>(image, block));
}

Value spaceToDepth(Builder &b, Value x, int64_t block, bool blocksFirst) {
  LATHE_REQUIRE(block > 0 && llvm::isInt<16>(block), "its block size is ", block);
  if (block == 1)
    return x;
  const Value image = b.make<SpaceToDepthOp>(toChannelsLast(b, x), block);
  return toChannelsFirst(b, blocksFirst ? image : swapChannelOrder(b, image, block * block));
}

} // namespace lathe::nn
