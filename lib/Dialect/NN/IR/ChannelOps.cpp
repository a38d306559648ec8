#include "Dialect/NN/IR/ChannelOps.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/ChannelOps.cpp.inc"

namespace lathe::nn {

void addChannelFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/ChannelOps.cpp.inc"
      >();
}

namespace {

void checkBlocks(const Fact &image, int64_t block) {
  LATHE_REQUIRE(image.rank() == 4, "expected rank 4, found ", image);
  LATHE_REQUIRE(block > 0 && block <= INT32_MAX, "a block cannot have the size ", block);
}

int64_t blocksIn(int64_t size, int64_t block) {
  LATHE_REQUIRE(size == kDynamic || size % block == 0, "a size of ", size, " does not divide by ",
                block);
  return size == kDynamic ? kDynamic : size / block;
}

/// Views `x` as `view`, of rank 4, and swaps the middle axes.
Tensors swapBlockRows(const Tensor &x, Dims view, const Spec &result) {
  return {kernels::transpose(x.reshaped(view), {0, 2, 1, 3}).reshaped(result.dims())};
}

} // namespace

Specs BitcastOp::infer(Facts in) {
  LATHE_REQUIRE(isNumeric(in[0].dtype) && isNumeric(getTo()), "cannot read ", in[0].dtype, " as ",
                getTo());
  const auto from = static_cast<int64_t>(sizeOf(in[0].dtype));
  const auto to = static_cast<int64_t>(sizeOf(getTo()));
  std::optional<Shape> shape = in[0].shape;
  if (shape && from > to)
    shape->push_back(from / to);
  if (shape && from < to) {
    mergeDims(in[0].dim(-1), to / from, "the last size and the ratio of the dtypes' widths");
    shape->pop_back();
  }
  return {{getTo(), shape}};
}

Tensors BitcastOp::compute(Inputs in, ArrayRef<Spec> out) {
  // A bool in memory must be 0 or 1.
  const DType stored = getTo() == DType::Bool ? DType::U8 : getTo();
  return {Tensor::over(stored, out[0].dims(), in[0].bytes()).cast(getTo())};
}

Specs SpaceToDepthOp::infer(Facts in) {
  const int64_t block = getBlock();
  checkBlocks(in[0], block);
  return {{in[0].dtype,
           Shape{in[0].dim(0), blocksIn(in[0].dim(1), block), blocksIn(in[0].dim(2), block),
                 multiplyDims(in[0].dim(3), block * block)}}};
}

Tensors SpaceToDepthOp::compute(Inputs in, ArrayRef<Spec> out) {
  const Dims deep = out[0].dims();
  return swapBlockRows(in[0], {deep[0] * deep[1], getBlock(), deep[2], deep[3] / getBlock()},
                       out[0]);
}

Specs DepthToSpaceOp::infer(Facts in) {
  const int64_t block = getBlock();
  checkBlocks(in[0], block);
  return {{in[0].dtype,
           Shape{in[0].dim(0), multiplyDims(in[0].dim(1), block), multiplyDims(in[0].dim(2), block),
                 blocksIn(in[0].dim(3), block * block)}}};
}

Tensors DepthToSpaceOp::compute(Inputs in, ArrayRef<Spec> out) {
  const Dims deep = in[0].shape();
  return swapBlockRows(in[0], {deep[0] * deep[1], deep[2], getBlock(), deep[3] / getBlock()},
                       out[0]);
}

Specs LocalResponseNormOp::infer(Facts in) {
  LATHE_REQUIRE(isFloat(in[0].dtype) && in[0].rank() == 4, "expected floats of rank 4, found ",
                in[0]);
  LATHE_REQUIRE(getRadius() >= 0 && getRadius() <= INT32_MAX, "the radius cannot be ", getRadius());
  return {in[0]};
}

Tensors LocalResponseNormOp::compute(Inputs in, ArrayRef<Spec>) {
  const Tensor input = in[0].cast(DType::F64);
  const int64_t channels = input.dim(-1);
  const int64_t radius = getRadius();
  Tensor sums = Tensor::zeros(DType::F64, input.shape());
  for (int64_t i = 0; i < input.size(); ++i) {
    const int64_t first = i - std::min(radius, i % channels);
    const int64_t last = i + std::min(radius, channels - 1 - i % channels);
    for (const double x : input.values<double>().slice(first, last - first + 1))
      sums.mutableData<double>()[i] += x * x;
  }
  auto with = [](Binary kind, const Tensor &x, double number) {
    return kernels::binary(kind, x, Tensor::ofDoubles(DType::F64, {}, number));
  };
  const Tensor base = with(Binary::Add, with(Binary::Mul, sums, getAlpha()), getBias());
  return {
      kernels::binary(Binary::Div, input, with(Binary::Pow, base, getBeta())).cast(in[0].dtype())};
}

} // namespace lathe::nn
