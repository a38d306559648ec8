#include "Dialect/NN/IR/MathOps.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"

#define GET_OP_CLASSES
#include "Dialect/NN/IR/MathOps.cpp.inc"

namespace lathe::nn {

void addMathFamily(NNDialect &dialect) {
  dialect.addOperations<
#define GET_OP_LIST
#include "Dialect/NN/IR/MathOps.cpp.inc"
      >();
}

namespace {

std::optional<Shape> broadcastAll(Facts operands) {
  Shape shape;
  for (const Fact &operand : operands) {
    if (!operand.shape)
      return std::nullopt;
    shape = broadcastShapes(shape, *operand.shape);
  }
  return shape;
}

/// `shape` after reducing `count` axes that are not known yet.
std::optional<Shape> reduceUnknown(Shape shape, int64_t count, bool keepDims) {
  if (keepDims) {
    for (int64_t &size : shape)
      size = size == 1 ? 1 : kDynamic;
    return shape;
  }
  // Several axes may repeat each other, which leaves the rank open.
  if (count != 1 || shape.empty())
    return std::nullopt;
  return Shape(shape.size() - 1, kDynamic);
}

std::optional<Shape> reducedShape(const Fact &input, const Fact &axes, bool keepDims) {
  if (!input.shape)
    return std::nullopt;
  const std::optional<Shape> known = axes.knownInts();
  if (!known)
    return reduceUnknown(input.dims(), axes.shape ? elementCount(axes.dims()) : kDynamic, keepDims);
  const Shape reduced = resolveAxes(*known, input.rank());
  Shape shape;
  for (auto [axis, size] : llvm::enumerate(input.dims())) {
    if (!llvm::is_contained(reduced, axis))
      shape.push_back(size);
    else if (keepDims)
      shape.push_back(1);
  }
  return shape;
}

Shape axesOf(Inputs in) { return resolveAxes(in[1].toInts(), in[0].rank()); }

} // namespace

Specs UnaryOp::infer(Facts in) {
  return {{kernels::resultOf(getKind(), in[0].dtype), in[0].shape}};
}

Tensors UnaryOp::compute(Inputs in, ArrayRef<Spec>) { return {kernels::unary(getKind(), in[0])}; }

Specs BinaryOp::infer(Facts in) {
  return {{kernels::resultOf(getKind(), commonDType(in)), broadcastAll(in)}};
}

Tensors BinaryOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::binary(getKind(), in[0], in[1], getActivation())};
}

Specs SelectOp::infer(Facts in) {
  LATHE_REQUIRE(in[0].dtype == DType::Bool, "the condition is ", in[0].dtype, ", not bool");
  return {{commonDType(in.drop_front()), broadcastAll(in)}};
}

Tensors SelectOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::select(in[0], in[1], in[2])};
}

Specs CastOp::infer(Facts in) {
  LATHE_REQUIRE(isNumeric(in[0].dtype) && isNumeric(getTo()), "cannot cast ", in[0].dtype, " to ",
                getTo());
  return {{getTo(), in[0].shape}};
}

Tensors CastOp::compute(Inputs in, ArrayRef<Spec>) { return {in[0].cast(getTo())}; }

Specs ReduceOp::infer(Facts in) {
  return {{in[0].dtype, reducedShape(in[0], in[1], getKeepDims())}};
}

Tensors ReduceOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {kernels::reduce(getKind(), in[0], axesOf(in)).reshaped(out[0].dims())};
}

Specs ArgReduceOp::infer(Facts in) {
  LATHE_REQUIRE(getKind() == Reduction::Max || getKind() == Reduction::Min,
                "only a max or a min has a position");
  const int64_t axis = in[1].ints(1, "the axis")[0];
  LATHE_REQUIRE(axis == kDynamic || in[0].dim(axis) != 0, "an empty axis has no extreme");
  return {{getTo(), reducedShape(in[0], in[1], false)}};
}

Tensors ArgReduceOp::compute(Inputs in, ArrayRef<Spec> out) {
  return {
      kernels::argReduce(getKind(), in[0], axesOf(in)[0]).reshaped(out[0].dims()).cast(getTo())};
}

Specs CumulativeSumOp::infer(Facts in) {
  (void)in[1].ints(1, "the axis");
  return {in[0]};
}

Tensors CumulativeSumOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::cumulativeSum(in[0], axesOf(in)[0], getExclusive(), getBackward())};
}

Specs TopKOp::infer(Facts in) {
  const int64_t length = in[0].dim(-1);
  const int64_t k = in[1].ints(1, "k")[0];
  LATHE_REQUIRE(k == kDynamic || (k >= 0 && (length == kDynamic || k <= length)), "cannot take ", k,
                " out of ", length, " elements");
  std::optional<Shape> shape = in[0].shape;
  if (shape)
    shape->back() = k;
  return {{in[0].dtype, shape}, {DType::I32, shape}};
}

Tensors TopKOp::compute(Inputs in, ArrayRef<Spec> out) {
  return kernels::topK(in[0], out[0].dim(-1));
}

Specs SoftmaxOp::infer(Facts in) {
  LATHE_REQUIRE(isFloat(in[0].dtype) && in[0].shape != Shape(), "expected a vector or more of ",
                "floats, found ", in[0]);
  return {in[0]};
}

Tensors SoftmaxOp::compute(Inputs in, ArrayRef<Spec>) {
  return {getLog() ? kernels::logSoftmax(in[0]) : kernels::softmax(in[0])};
}

Specs NormalizeOp::infer(Facts in) {
  LATHE_REQUIRE(isFloat(in[0].dtype), "expected floats, found ", in[0].dtype);
  return {in[0]};
}

Tensors NormalizeOp::compute(Inputs in, ArrayRef<Spec>) {
  return {kernels::standardize(in[0], axesOf(in), getEpsilon())};
}

} // namespace lathe::nn
