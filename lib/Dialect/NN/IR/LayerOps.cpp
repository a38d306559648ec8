#include "Dialect/NN/IR/LayerOps.h"

#include "Kernels/Products.h"
#include "Kernels/Sampling.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/LayerOps.cpp.inc"

namespace lathe::nn {

void addLayerFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/LayerOps.cpp.inc"
      >();
}

namespace {

using kernels::spatial;
using kernels::Window;

/// Checks the dtypes of a product, and its bias: the last operand, if it has one.
template <typename Op>
Specs product(Op op, Facts in, Shape shape) {
  const DType dtype = commonDType(in.take_front(2));
  LATHE_REQUIRE(!op.getBias() || in.back().compatible({dtype, Shape{shape.back()}}), "a bias of ",
                in.back(), " does not suit a result of ", Spec{dtype, shape});
  return {{dtype, std::move(shape)}};
}

template <typename Op>
kernels::Epilogue epilogueOf(Op op, Inputs in) {
  return {op.getBias() ? in.back() : Tensor(), op.getActivation()};
}

void checkImage(Dims shape, size_t spatialRank) {
  LATHE_REQUIRE(shape.size() == spatialRank + 2, "expected rank ", spatialRank + 2, ", found ",
                show(shape));
}

template <typename Op>
Window windowOf(Op op, Dims image, Dims weights) {
  checkImage(image, op.getStrides().size());
  checkImage(weights, op.getStrides().size());
  return {spatial(image), spatial(weights), op.getStrides(), op.getDilations(), op.getPadding()};
}

Window windowOf(PoolOp op, Dims image) {
  checkImage(image, op.getStrides().size());
  return {spatial(image), op.getWindow(), op.getStrides(), {}, op.getPadding()};
}

/// `whole` over `part`, which must divide it.
int64_t channelRatio(int64_t whole, int64_t part) {
  if (whole == kDynamic || part == kDynamic)
    return kDynamic;
  LATHE_REQUIRE(part > 0 && whole > 0 && whole % part == 0, whole,
                " channels are not a multiple of ", part);
  return whole / part;
}

} // namespace

Specs MatmulOp::infer(Facts in) {
  LATHE_REQUIRE(in[0].rank() >= 2 && in[1].rank() >= 2, "cannot multiply ", in[0], " by ", in[1]);
  const bool flipsInput = getTransposeInput();
  const bool flipsWeights = getTransposeWeights();
  mergeDims(in[0].dim(flipsInput ? -2 : -1), in[1].dim(flipsWeights ? -1 : -2),
            "the matrices' inner sizes");
  Shape shape = broadcastShapes(Dims(in[0].dims()).drop_back(2), Dims(in[1].dims()).drop_back(2));
  shape.append({in[0].dim(flipsInput ? -1 : -2), in[1].dim(flipsWeights ? -2 : -1)});
  return product(*this, in, shape);
}

Tensors MatmulOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::matmul(in[0], in[1], getTransposeInput(), getTransposeWeights(),
                          epilogueOf(*this, in))};
}

Specs ConvOp::infer(Facts in) {
  const Window window = windowOf(*this, in[0].dims(), in[1].dims());
  channelRatio(in[1].dim(0), channelRatio(in[0].dim(-1), in[1].dim(-1)));
  return product(*this, in, window.resultShape(in[0].dim(0), in[1].dim(0)));
}

Tensors ConvOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::conv(in[0], in[1], windowOf(*this, in[0].shape(), in[1].shape()),
                        epilogueOf(*this, in))};
}

Specs DepthwiseConvOp::infer(Facts in) {
  const Window window = windowOf(*this, in[0].dims(), in[1].dims());
  mergeDims(in[1].dim(0), 1, "the weights' first size and 1");
  channelRatio(in[1].dim(-1), in[0].dim(-1));
  return product(*this, in, window.resultShape(in[0].dim(0), in[1].dim(-1)));
}

Tensors DepthwiseConvOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::depthwiseConv(in[0], in[1], windowOf(*this, in[0].shape(), in[1].shape()),
                                 epilogueOf(*this, in))};
}

Specs TransposeConvOp::infer(Facts in) {
  Shape shape = in[2].ints(in[0].rank(), "the result's shape");
  const Window window = windowOf(*this, shape, in[1].dims());
  const Spec expected{in[0].dtype, window.resultShape(shape[0], in[1].dim(-1))};
  LATHE_REQUIRE(expected.compatible(in[0]), "a result of ", show(shape), " needs an input of ",
                expected, ", not ", in[0]);
  shape.front() = mergeDims(shape.front(), in[0].dim(0), "the batch sizes");
  shape.back() = mergeDims(shape.back(), in[1].dim(0), "the numbers of channels");
  return product(*this, in, shape);
}

Tensors TransposeConvOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::transposeConv(in[0], in[1], windowOf(*this, out[0].dims(), in[1].shape()),
                                 out[0].dims(), epilogueOf(*this, in))};
}

Specs PoolOp::infer(Facts in) {
  LATHE_REQUIRE(getKind() == Reduction::Max || getKind() == Reduction::Mean,
                "pooling takes a max or a mean");
  return {{in[0].dtype, windowOf(*this, in[0].dims()).resultShape(in[0].dim(0), in[0].dim(-1))}};
}

Tensors PoolOp::compute(Inputs in, ArrayRef<Spec>) {
  const Tensor pooled = kernels::pool(getKind(), in[0], windowOf(*this, in[0].shape()));
  return {kernels::Epilogue{{}, getActivation()}.apply(pooled)};
}

Specs ResizeOp::infer(Facts in) {
  checkImage(in[0].dims(), 2);
  const Shape size = in[1].ints(2, "the size");
  LATHE_REQUIRE(llvm::all_of(size, [](int64_t s) { return s > 0 || s == kDynamic; }),
                "cannot resize to ", show(size));
  return {{in[0].dtype, Shape{in[0].dim(0), size[0], size[1], in[0].dim(3)}}};
}

Tensors ResizeOp::compute(Inputs in, ArrayRef<Spec>) {
  return {
      kernels::resize(getKind(), in[0], in[1].toInts(), getAlignCorners(), getHalfPixelCenters())};
}

} // namespace lathe::nn
