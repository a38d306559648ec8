#include "Target/LiteRT/Export/Workarounds.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Values joinInStages(Builder &b, ConcatOp op) {
  const ValueRange parts = op.getParts();
  if (parts.size() <= kMostMicroParts)
    return {};
  Values joined;
  for (size_t first = 0; first < parts.size(); first += kMostMicroParts)
    joined.push_back(b.concat(parts.drop_front(first).take_front(kMostMicroParts), op.getAxis()));
  return b.concat(joined, op.getAxis());
}

/// An index that is in range fits int32.
Values narrowIndices(Builder &b, Operation *op) {
  const Value indices = op->getOperand(1);
  return dtypeOf(indices) == DType::I64 ? b.remake(op, {op->getOperand(0), b.asInts(indices)})
                                        : Values();
}

Values findInInt32(Builder &b, ArgReduceOp op) {
  if (op.getTo() != DType::I64)
    return {};
  return b.cast(b.make<ArgReduceOp>(op.getInput(), op.getAxis(), op.getKind(), DType::I32),
                DType::I64);
}

/// Exact, since integers wrap around.
Values selectByArithmetic(Builder &b, SelectOp op) {
  if (dtypeOf(op) == DType::Bool)
    return either(b, both(b, op.getCondition(), op.getOnTrue()),
                  both(b, logicalNot(b, op.getCondition()), op.getOnFalse()));
  if (dtypeOf(op) != DType::I32)
    return {};
  return b.add(op.getOnFalse(), b.mul(b.cast(op.getCondition(), DType::I32),
                                      b.sub(op.getOnTrue(), op.getOnFalse())));
}

/// Micro's division rounds toward zero.
Values divideDownward(Builder &b, BinaryOp op) {
  const Value x = op.getLhs();
  const Value y = op.getRhs();
  if (dtypeOf(x) != DType::I32 ||
      (op.getKind() != Binary::FloorDiv && op.getKind() != Binary::FloorMod))
    return {};
  const Value quotient = b.div(x, y);
  const Value rest = b.sub(x, b.mul(quotient, y));
  const Value wentUp = b.cast(both(b, b.binary(Binary::NotEqual, rest, 0.0),
                                   b.binary(Binary::NotEqual, b.less(rest, 0.0), b.less(y, 0.0))),
                              DType::I32);
  return op.getKind() == Binary::FloorDiv ? b.sub(quotient, wentUp) : b.add(rest, b.mul(wentUp, y));
}

} // namespace

void addMicroForms(Rules &rules) {
  rules.add(joinInStages);
  rules.addFor<GatherOp, GatherNdOp>(narrowIndices);
  rules.add(findInInt32);
  rules.add(selectByArithmetic);
  rules.add(divideDownward);
}

} // namespace lathe::tfl
