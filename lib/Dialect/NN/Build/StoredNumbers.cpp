#include "Dialect/NN/Build/StoredNumbers.h"

#include "Dialect/NN/IR/QuantizedOps.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::nn {
namespace {

/// Calls `apply(x, scales, zeroPoints)` with float32 parameters that broadcast against `x`.
Value withParameters(Builder &b, Value x, const kernels::Quantization &q,
                     function_ref<Expr(Expr, Expr, Value)> apply) {
  const Shape shape = q.grid.empty() ? Shape() : shapeOf(x);
  Shape view;
  Shape grid;
  for (auto [size, blocks] : llvm::zip(shape, q.grid)) {
    const bool isCut = blocks != 1 && blocks != size;
    view.append(isCut ? Shape{blocks, size / blocks} : Shape{size});
    grid.append(isCut ? Shape{blocks, 1} : Shape{blocks});
  }
  const Value scales =
      b.constant(Tensor::ofDoubles(DType::F32, grid, llvm::to_vector_of<double>(q.scales)));
  const Value zeros =
      llvm::count(q.zeroPoints, 0) == std::ssize(q.zeroPoints)
          ? Value()
          : b.constant(Tensor::ofInts(DType::I64, grid, q.zeroPoints).cast(DType::F32));
  if (view == shape)
    return apply({b, x}, {b, scales}, zeros);
  return b.reshape(apply({b, b.reshape(x, view)}, {b, scales}, zeros), shape);
}

} // namespace

Value reinterpreted(Value value) {
  auto op = value.getDefiningOp<QuantizedOp>();
  if (!op || op.getOp() != ReshapeOp::getOperationName())
    return {};
  const Value input = op->getOperand(0);
  auto shape = op->getOperand(1).getDefiningOp();
  const bool keepsShape =
      specOf(input) == specOf(value) &&
      (specOf(input).isStatic() ||
       (isa_and_nonnull<ShapeOp, QuantizedOp>(shape) && shape->getOperand(0) == input));
  return keepsShape ? input : Value();
}

Value storedOf(Builder &b, Value x) {
  if (!isQuantized(x))
    return x;
  const Value earlier = reinterpreted(x);
  return earlier && !isQuantized(earlier) ? earlier : reinterpret(b, x, b.type(specOf(x)));
}

Value withQuantizedType(Builder &b, Value integers, Type like) {
  const Value earlier = reinterpreted(integers);
  if (earlier && mlir::getElementTypeOrSelf(earlier) == mlir::getElementTypeOrSelf(like))
    return earlier;
  if (isConstant(integers))
    return b.constant(toAttribute(withShape(like, shapeOf(integers)), constantValue(integers)));
  return reinterpret(b, integers, like);
}

Expr roundHalfAway(Expr x) {
  const Expr size = abs(x);
  const Expr below = floor(size);
  return sign(x) * (size - below >= 0.5).choose(below + 1, below);
}

Value realsOf(Builder &b, Value integers, const kernels::Quantization &from) {
  return withParameters(
      b, b.cast(integers, DType::F32), from,
      [](Expr x, Expr scales, Value zeros) { return (zeros ? x - x.with(zeros) : x) * scales; });
}

Value roundToStored(Builder &b, Value reals, const kernels::Quantization &to) {
  const Value steps =
      withParameters(b, b.cast(reals, DType::F32), to, [](Expr x, Expr scales, Value zeros) {
        const Expr rounded = roundHalfAway(x / scales);
        return zeros ? rounded + x.with(zeros) : rounded;
      });
  // The highest float32 that int32 holds.
  const double high =
      std::min(static_cast<double>(to.high), sizeOf(to.storage) == 4 ? 0x1p31 - 128 : 0x1p62);
  return b.cast(clamp(b, steps, static_cast<double>(to.low), high), to.storage);
}

Values computeInFloat(Builder &b, Operation *quantized, ValueRange operands) {
  const auto reals =
      llvm::map_to_vector(operands, [&](Value x) { return isQuantized(x) ? dequantize(b, x) : x; });
  Values results = b.remake(FloatTwin(quantized).op, reals);
  for (auto [result, type] : llvm::zip(results, quantized->getResultTypes()))
    result = isQuantized(type) ? quantize(b, result, type) : result;
  return results;
}

} // namespace lathe::nn
