#include "NN/IR/Ops.h"
#include "NN/Legalize/Legalize.h"

namespace lathe::nn {
namespace {

/// The dtypes in which an op gives the same results as in `dtype`, best first.
ArrayRef<DType> widerThan(DType dtype) {
  static constexpr std::array kFloats{DType::F32};
  static constexpr std::array kIntegers{DType::I32, DType::I64};
  if (isNarrowFloat(dtype))
    return kFloats;
  if (dtype == DType::Bool || (isInteger(dtype) && sizeOf(dtype) < 4))
    return kIntegers;
  return isInteger(dtype) && sizeOf(dtype) == 4 ? ArrayRef(kIntegers).drop_front()
                                                : ArrayRef<DType>();
}

/// Whether the op's meaning depends on its dtype's width, beyond the wrapping that a cast restores.
bool dependsOnWidth(Operation *op, DType dtype) {
  if (auto binary = dyn_cast<BinaryOp>(op))
    return binary.getKind() == Binary::ShiftLeft || binary.getKind() == Binary::ShiftRight;
  if (auto unary = dyn_cast<UnaryOp>(op))
    return unary.getKind() == Unary::Not && dtype == DType::Bool;
  // An int32 operand may be an axis or a size, which has to stay int32.
  return isa<CastOp>(op) || (dtype == DType::I32 && !isa<SelectOp, ConcatOp, StackOp>(op));
}

} // namespace

Values changeDType(Builder &b, Operation *op, DType dtype, DTypeSet allowed) {
  const ArrayRef<DType> candidates = widerThan(dtype);
  const DType *wide = llvm::find_if(candidates, [&](DType other) { return allowed.has(other); });
  if (wide == candidates.end() || !isa<Computation>(op) || dependsOnWidth(op, dtype))
    return {};
  Values operands(op->getOperands());
  for (Value &operand : MutableArrayRef<Value>(operands).drop_front(isa<SelectOp>(op) ? 1 : 0))
    if (dtypeOf(operand) == dtype)
      operand = b.cast(operand, *wide);
  Values results = b.remake(op, operands);
  for (auto [result, original] : llvm::zip(results, op->getResults()))
    result = b.cast(result, dtypeOf(original));
  return results;
}

} // namespace lathe::nn
