// Products, windows and transforms.
#include "Autodiff/Rules.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Import/Einsum.h"
#include "Import/Fourier.h"
#include "Import/Patches.h"
#include "Import/Resizing.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Window.h"

namespace lathe::autodiff {
namespace {

using namespace nn;

/// Deals with a layer's activation and bias, and calls `rule` with the gradient of its product.
template <typename Op>
void throughEpilogue(RuleContext &s, Op op, function_ref<void(Value)> rule) {
  s.holomorphic([&] {
    const Expr g = s.before(op.getActivation());
    if (const unsigned last = op->getNumOperands() - 1; op.getBias() && s.wants(last))
      s.give(last, g.sum(iota(0, rankOf(g) - 1)));
    rule(g);
  });
}

void matmulRule(RuleContext &s, MatmulOp op) {
  Builder &b = s.b;
  const bool flipsInput = op.getTransposeInput();
  const bool flipsWeights = op.getTransposeWeights();
  throughEpilogue(s, op, [&](Value g) {
    Value x = op.getInput();
    const Value w = op.getWeights();
    if (s.wants(0))
      s.giveBroadcast(
          0, flipsInput ? b.matmul(w, g, flipsWeights, true) : b.matmul(g, w, false, !flipsWeights),
          2);
    if (!s.wants(1))
      return;
    // One product over all rows needs no copy of the weights for each batch.
    const bool isShared = rankOf(w) == 2 && !flipsInput;
    if (isShared) {
      x = b.mergeAxes(x, {rankOf(x) - 1, 1});
      g = b.mergeAxes(g, {rankOf(g) - 1, 1});
    }
    const Value gradient =
        flipsWeights ? b.matmul(g, x, true, flipsInput) : b.matmul(x, g, !flipsInput, false);
    if (isShared)
      s.give(1, gradient);
    else
      s.giveBroadcast(1, gradient, 2);
  });
}

template <typename Op>
Patches patchesOf(Builder &b, Op op, Value image) {
  const Shape kernelSize(kernels::spatial(shapeOf(op.getWeights())));
  LATHE_REQUIRE(isStatic(kernelSize), "the filter's shape must be known");
  return {b,
          b.shape(image),
          {kernelSize, Shape(op.getStrides()), Shape(op.getDilations()), op.getPadding()}};
}

/// The gradient of the weights [outputs, kernel..., width] that convolve `image`.
Value weightsGradient(Builder &b, const Patches &patches, Value image, Value g, int64_t width) {
  const Value filter = patches.filterGradient(image, g, width);
  return b.moveAxis(b.mergeAxes(filter, concatDims({Shape(patches.rank() + 1, 1), 2})), -1, 0);
}

Value swapChannels(Builder &b, Value weights) {
  Shape order = iota(0, rankOf(weights));
  std::swap(order.front(), order.back());
  return b.transpose(weights, order);
}

/// [kernel..., width, outputs] as the filter that Patches takes.
Value inGroups(Builder &b, Value filter, Value image) {
  const Value groups = b.div(b.dim(image, -1), b.dim(filter, -2));
  return b.reshape(filter, sizes(b, {sizesOf(b, filter, 0, rankOf(filter) - 1), groups, -1}));
}

void convRule(RuleContext &s, ConvOp op) {
  Builder &b = s.b;
  const Value x = op.getInput();
  const Value w = op.getWeights();
  throughEpilogue(s, op, [&](Value g) {
    // Targets have transposed convolutions only without groups, and only up to two axes.
    if (s.wants(0) && dimOf(x, -1) == dimOf(w, -1) && rankOf(x) <= 4)
      s.give(0, b.make<TransposeConvOp>(g, swapChannels(b, w), b.shape(x), Value(), op.getStrides(),
                                        op.getDilations(), op.getPadding()));
    else if (s.wants(0))
      s.give(0, patchesOf(b, op, x).imageGradient(inGroups(b, b.moveAxis(w, 0, -1), x), g));
    if (s.wants(1))
      s.give(1, weightsGradient(b, patchesOf(b, op, x), x, g, dimOf(w, -1)));
  });
}

void depthwiseRule(RuleContext &s, DepthwiseConvOp op) {
  Builder &b = s.b;
  const Value x = op.getInput();
  const Value w = op.getWeights();
  throughEpilogue(s, op, [&](Value g) {
    const Patches patches = patchesOf(b, op, x);
    if (s.wants(0))
      s.give(0, patches.imageGradient(inGroups(b, b.moveAxis(w, 0, -2), x), g));
    if (s.wants(1))
      s.give(1, b.reshape(patches.filterGradient(x, g, 1), b.shape(w)));
  });
}

void transposeConvRule(RuleContext &s, TransposeConvOp op) {
  Builder &b = s.b;
  const Value w = op.getWeights();
  throughEpilogue(s, op, [&](Value g) {
    if (s.wants(0))
      s.give(0, b.make<ConvOp>(g, swapChannels(b, w), Value(), op.getStrides(), op.getDilations(),
                               op.getPadding()));
    if (s.wants(1))
      s.give(1,
             swapChannels(b, weightsGradient(b, patchesOf(b, op, s.y()), g, s.x(), dimOf(w, 0))));
  });
}

void poolRule(RuleContext &s, PoolOp op) {
  const Patches patches(s.b, s.b.shape(s.x()),
                        {Shape(op.getWindow()), Shape(op.getStrides()),
                         Shape(op.getWindow().size(), 1), op.getPadding()});
  const Value g = s.before(op.getActivation());
  s.give(0,
         op.getKind() == Reduction::Max ? patches.maxGradient(s.x(), g) : patches.meanGradient(g));
}

/// Along each axis, resizing is a product with what it makes of the identity matrix.
void resizeRule(RuleContext &s, ResizeOp op) {
  s.give(0, resizeBackward(s.b, s.g(), s.b.dims(s.x(), {1, 2}), [&](Value image, Value size) {
           return s.b.remake(op, {image, size})[0];
         }));
}

void localResponseNormRule(RuleContext &s, LocalResponseNormOp op) {
  const Expr x = s.x();
  const Expr channels = upTo(s.b, s.b.dim(x, -1));
  const Expr isNear = abs(channels.expand(1) - channels) <= static_cast<double>(op.getRadius());
  auto nearbySum = [&](Expr v) { return v.with(s.b.matmul(v, isNear.as(dtypeOf(op)))); };
  const Expr base = nearbySum(x * x) * op.getAlpha() + op.getBias();
  s.give(0, s.g() * base.apply(Binary::Pow, -op.getBeta()) -
                x * nearbySum(s.g() * s.y() / base) * (2 * op.getAlpha() * op.getBeta()));
}

/// The transform's matrix is symmetric, so the way back is the transform again.
void fourierRule(RuleContext &s) {
  const int64_t dropped = dimOf(s.x(), -1) - dimOf(s.y(), -1);
  const Value spectrum = padAlong(s.b, conjugate(s.b, s.g()), -1, int64_t{0}, dropped);
  s.give(0, s.b.unary(Unary::Real, complexFourier(s.b, spectrum, 2, false)));
}

} // namespace

void addLayerRules(Rules &rules) {
  rules.add(matmulRule);
  rules.add(convRule);
  rules.add(depthwiseRule);
  rules.add(transposeConvRule);
  rules.add(poolRule);
  rules.add(resizeRule);
  rules.add(localResponseNormRule);
  rules.addFor<Rfft2dOp>(fourierRule);
}

} // namespace lathe::autodiff
