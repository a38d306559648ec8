#include "Target/LiteRT/Export/Workarounds.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::tfl {
namespace {

using namespace nn;

Values joinInStages(Builder &b, ConcatOp op) {
  const ValueRange parts = op.getParts();
  if (parts.size() <= kMostMicroParts)
    return decline("it has few enough parts");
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
    return decline("it does not give int64");
  return b.cast(b.make<ArgReduceOp>(op.getInput(), op.getAxis(), op.getKind(), DType::I32),
                DType::I64);
}

/// Exact, since integers wrap around.
Values selectByArithmetic(Builder &b, SelectOp op) {
  if (dtypeOf(op) == DType::Bool)
    return either(b, both(b, op.getCondition(), op.getOnTrue()),
                  both(b, logicalNot(b, op.getCondition()), op.getOnFalse()));
  if (dtypeOf(op) != DType::I32)
    return decline("it is not int32");
  return b.add(op.getOnFalse(), b.mul(b.cast(op.getCondition(), DType::I32),
                                      b.sub(op.getOnTrue(), op.getOnFalse())));
}

} // namespace

void addMicroForms(Rules &rules) {
  rules.add<joinInStages>();
  rules.addFor<narrowIndices, GatherOp, GatherNdOp>();
  rules.add<findInInt32>();
  rules.add<selectByArithmetic>();
  rules.add<divideDownward>([](Operation *op) { return dtypeOf(op->getResult(0)) == DType::I32; });
}

} // namespace lathe::tfl
