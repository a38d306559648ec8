// Products, convolutions and pools in terms of simpler ones.
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Build/Windows.h"
#include "Kernels/Reduce.h"
#include "Kernels/Window.h"
#include "Transforms/Legalize/Epilogue.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::nn {
namespace {

Values multiplyIntegers(Builder &b, MatmulOp op) {
  if (!isInteger(dtypeOf(op)) && dtypeOf(op) != DType::Bool)
    return decline("it is not on integers or bools");
  auto swapIf = [&](bool swaps, Value x) { return swaps ? b.moveAxis(x, -1, -2) : x; };
  const Value rows = b.expandDims(swapIf(op.getTransposeInput(), op.getInput()), -2);
  const Value columns = b.expandDims(swapIf(!op.getTransposeWeights(), op.getWeights()), -3);
  return b.reduce(Reduction::Sum, b.mul(rows, columns), -1);
}

/// A window over one axis -> one over an image of height 1.
Values addHeight(Builder &b, Operation *op) {
  if (rankOf(op->getOperand(0)) != 3)
    return decline("it is not one-dimensional");
  Values operands(op->getOperands());
  for (Value &operand : MutableArrayRef<Value>(operands).take_front(2))
    operand = b.expandDims(operand, 1);
  if (isa<TransposeConvOp>(op))
    operands[2] = sizes(b, {b.slice(operands[2], 0, 0, 1), 1, b.slice(operands[2], 0, 1, 2)});
  SmallVector<mlir::NamedAttribute> lists;
  for (const StringRef name : {"strides", "dilations", "window"})
    if (auto list = op->getAttrOfType<mlir::DenseI64ArrayAttr>(name))
      lists.emplace_back(name, b.ops.getDenseI64ArrayAttr({1, list[0]}));
  return b.squeeze(b.remake(op, operands, lists)[0], 1);
}

/// Both a max and a mean can be taken over each slice first, and then over the depth.
Values poolSlicesThenDepth(Builder &b, PoolOp op) {
  const Value x = op.getInput();
  if (rankOf(x) != 5)
    return decline("it is not three-dimensional");
  const Dims window = op.getWindow();
  const Dims strides = op.getStrides();
  const Value slices = b.make<PoolOp>(b.mergeAxes(x, {2, 1, 1, 1}), op.getKind(),
                                      window.drop_front(), strides.drop_front(), op.getPadding());
  const Value pixels = b.reduce(Reduction::Prod, b.dims(slices, {1, 2}), 0);
  const Value columns = b.reshape(slices, sizes(b, {b.dims(x, {0, 1}), pixels, b.dims(x, 4)}));
  const Value pooled = b.make<PoolOp>(columns, op.getKind(), Shape{window[0], 1},
                                      Shape{strides[0], 1}, op.getPadding(), op.getActivation());
  return b.reshape(pooled, sizes(b, {b.dims(pooled, {0, 1}), sizesOf(b, slices, 1)}));
}

Values poolIntegers(Builder &b, PoolOp op) {
  if (!isInteger(dtypeOf(op)) || op.getKind() != Reduction::Max)
    return decline("it is no max pool of integers");
  const SlidingWindow window{Shape(op.getWindow()), Shape(op.getStrides()),
                             Shape(op.getStrides().size(), 1), op.getPadding()};
  const Value lowest = b.constant(kernels::identityOf(Reduction::Max, dtypeOf(op)));
  Value result;
  for (const Value pixels : pixelsUnderTaps(b, op.getInput(), window, lowest))
    result = result ? b.max(result, pixels) : pixels;
  return b.activate(op.getActivation(), result);
}

template <typename Op>
Values pixelsUnder(Builder &b, Op op) {
  return pixelsUnderTaps(b, op.getInput(),
                         {Shape(kernels::spatial(shapeOf(op.getWeights()))), Shape(op.getStrides()),
                          Shape(op.getDilations()), op.getPadding()});
}

Values convolveByMatmul(Builder &b, ConvOp op) {
  const Value weights = b.mergeAxes(op.getWeights(), {1, rankOf(op) - 1});
  return b.make<MatmulOp>(b.concat(pixelsUnder(b, op), -1), weights, op.getBias(), false, true,
                          op.getActivation());
}

Values convolveTapByTap(Builder &b, DepthwiseConvOp op) {
  const Value x = op.getInput();
  const int64_t rank = rankOf(x);
  const Values pixels = pixelsUnder(b, op);
  const Value weights =
      b.reshape(op.getWeights(), sizes(b, {static_cast<int64_t>(pixels.size()), b.dim(x, -1), -1}));
  Value total;
  for (auto [tap, pixel] : llvm::enumerate(pixels)) {
    const Value term =
        b.mul(b.expandDims(pixel, -1), elementOf(b, weights, static_cast<int64_t>(tap)));
    total = total ? b.add(total, term) : term;
  }
  return addEpilogue(b, Layer(op), b.mergeAxes(total, concatDims({Shape(rank - 1, 1), 2})));
}

/// A dilated filter is a larger one with zeros between its taps.
Values spreadTaps(Builder &b, TransposeConvOp op) {
  if (elementCount(op.getDilations()) == 1)
    return decline("it has no dilation");
  Values operands(op->getOperands());
  Value &weights = operands[1];
  for (int64_t axis = 1; const int64_t dilation : op.getDilations()) {
    Shape counts(rankOf(weights), 1);
    counts[axis] = 2;
    const Value spread =
        padAlong(b, b.expandDims(weights, axis + 1), axis + 1, dilation - 1, int64_t{0});
    weights = b.slice(b.mergeAxes(spread, counts), axis++, dilation - 1, -1);
  }
  const Shape ones(op.getDilations().size(), 1);
  return b.remake(op, operands, b.ops.getNamedAttr("dilations", b.ops.getDenseI64ArrayAttr(ones)));
}

} // namespace

Values splitGroups(Builder &b, ConvOp op) {
  const int64_t inputs = dimOf(op.getInput(), -1);
  const int64_t perGroup = dimOf(op.getWeights(), -1);
  if (!isStatic({inputs, perGroup}) || inputs == perGroup)
    return decline("it has one group, or open sizes");
  Values parts = b.makeSeveral<SplitOp>(inputs / perGroup, op.getInput(), Value(), -1);
  const Values weights = b.makeSeveral<SplitOp>(parts.size(), op.getWeights(), Value(), 0);
  for (auto [part, filter] : llvm::zip(parts, weights))
    part =
        b.make<ConvOp>(part, filter, Value(), op.getStrides(), op.getDilations(), op.getPadding());
  return addEpilogue(b, Layer(op), b.concat(parts, -1));
}

Values splitEpilogue(Builder &b, Operation *op) {
  if (const Layer layer(op); layer && layer.bias())
    return addEpilogue(b, layer, layer.rebuild(b, layer.weights(), Value(), Activation::None));
  const Activation activation = activationOf(op);
  if (activation == Activation::None)
    return decline("it has no bias and no activation");
  return b.activate(activation,
                    b.remake(op, op->getOperands(), b.kind("activation", Activation::None))[0]);
}

void addLayerDecompositions(Rules &rules) {
  rules.addFor<splitEpilogue, MatmulOp>();
  rules.add<multiplyIntegers>();
  rules.addFor<addHeight, ConvOp, DepthwiseConvOp, TransposeConvOp, PoolOp>();
  rules.add<poolSlicesThenDepth>();
  rules.add<poolIntegers>();
  rules.add<splitGroups>();
  rules.add<convolveByMatmul>();
  rules.add<convolveTapByTap>();
  rules.add<spreadTaps>();
}

} // namespace lathe::nn
