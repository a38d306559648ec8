#include "Dialect/NN/Analysis/ShapeValues.h"

#include "Dialect/NN/IR/Ops.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"

namespace lathe::nn {

bool isShortIntegers(Value value) {
  auto type = dyn_cast<mlir::RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() <= 2 * kMaxRank &&
         (type.getElementType().isSignlessInteger(32) ||
          type.getElementType().isSignlessInteger(64));
}

size_t movedOperands(Operation *op) {
  if (isa<ConcatOp, StackOp>(op))
    return op->getNumOperands();
  return isa<ReshapeOp, ExpandDimsOp, SqueezeOp, TransposeOp, ReverseOp, SliceOp, StridedSliceOp,
             GatherOp, SplitOp, UnstackOp, BroadcastToOp>(op);
}

namespace {

/// Follows a value back through shape arithmetic, in int64 tensors with kDynamic in the holes.
class Tracer {
public:
  /// No tensor unless `value` is a short integer tensor.
  Tensor trace(Value value) {
    if (!isShortIntegers(value))
      return {};
    auto type = cast<mlir::RankedTensorType>(value.getType());
    if (isConstant(value))
      return constantValue(value).cast(DType::I64);
    Tensor traced;
    try {
      if (auto result = dyn_cast<mlir::OpResult>(value); result && stepsLeft-- > 0)
        traced = traceResult(result);
    } catch (const Error &) {
      traced = {};
    }
    if (traced && traced.shape() == type.getShape())
      return traced;
    return kernels::broadcastTo(Tensor::ofInts(DType::I64, {}, kDynamic), type.getShape());
  }

private:
  Tensor traceResult(mlir::OpResult result) {
    Operation *op = result.getOwner();
    if (isa<ShapeOp>(op) && hasRank(op->getOperand(0)))
      return Tensor::ofInts(DType::I64, rankOf(op->getOperand(0)), shapeOf(op->getOperand(0)));
    if (isa<CastOp>(op))
      return wrap(trace(op->getOperand(0)), dtypeOf(result));
    if (auto binary = dyn_cast<BinaryOp>(op))
      return wrap(traceArithmetic(binary), dtypeOf(result));
    const size_t moved = movedOperands(op);
    if (moved == 0)
      return {};
    Tensors operands;
    for (const Value operand : op->getOperands()) {
      operands.push_back(trace(operand));
      if (!operands.back() || (operands.size() > moved && !isStatic(operands.back().toInts())))
        return {};
    }
    return evaluate(op, operands)[result.getResultNumber()];
  }

  Tensor traceArithmetic(BinaryOp op) {
    const Tensor lhs = trace(op.getLhs());
    const Tensor rhs = trace(op.getRhs());
    if (!lhs || !rhs || op.getKind() == Binary::ShiftLeft || op.getKind() == Binary::ShiftRight)
      return {};
    const Tensor hole = Tensor::ofInts(DType::I64, {}, kDynamic);
    const Tensor holes = kernels::binary(Binary::Or, kernels::binary(Binary::Equal, lhs, hole),
                                         kernels::binary(Binary::Equal, rhs, hole));
    const Tensor safeRhs = kernels::select(holes, Tensor::ofInts(DType::I64, {}, 1), rhs);
    return kernels::select(holes, hole,
                           kernels::binary(op.getKind(), lhs, safeRhs, op.getActivation()));
  }

  static Tensor wrap(const Tensor &wide, DType dtype) {
    if (!wide || dtype == DType::I64)
      return wide;
    Shape elements = wide.toInts();
    for (int64_t &element : elements)
      element = element == kDynamic ? kDynamic : static_cast<int32_t>(element);
    return Tensor::ofInts(DType::I64, wide.shape(), elements);
  }

  /// Bounds the recursion, and the time that one question takes.
  int stepsLeft = 48;
};

} // namespace

std::optional<Shape> partialInts(Value value) {
  const Tensor traced = Tracer().trace(value);
  return traced ? std::optional(traced.toInts()) : std::nullopt;
}

} // namespace lathe::nn
