#include "NN/IR/Ops.h"
#include "TFLite/Export/Spelling.h"
#include "TFLite/TFLite.h"

namespace lathe::tfl {
namespace {

using namespace nn;
using Kind = Verdict::Kind;

Verdict judge(Operation *op) {
  if (isa<IfOp, WhileOp, ReadVariableOp, AssignVariableOp>(op))
    return {};
  const Spelling spelling = spell(op);
  if (!spelling)
    return {Kind::NoForm, "LiteRT has no builtin for this form of it"};
  const Operator &row = *spelling.row;
  const Value data = std::get<Value>(spelling.operands[row.dataOperand]);
  for (const Value value : {data, isa<CastOp>(op) ? op->getResult(0) : data})
    if (!row.dtypes.has(dtypeOf(value)))
      return {.kind = Kind::WrongDType,
              .reason = cat("LiteRT's ", row.name.upper(), " does not take ", dtypeOf(value)),
              .dtype = dtypeOf(value),
              .dtypes = row.dtypes};
  for (const Value value : {data, Value(op->getResult(0))})
    if (hasRank(value) && rankOf(value) > row.maxRank)
      return {Kind::RankTooHigh,
              cat("LiteRT's ", row.name.upper(), " takes rank ", row.maxRank, " at most, not ",
                  rankOf(value)),
              row.maxRank};
  return {};
}

/// FULLY_CONNECTED has its weights as [outputs, inputs].
Values transposeWeights(Builder &b, MatmulOp op) {
  if (op.getTransposeWeights() || op.getTransposeInput() || rankOf(op.getWeights()) != 2 ||
      !isConstant(op.getWeights()))
    return {};
  Values operands(op->getOperands());
  operands[1] = b.transpose(op.getWeights(), {1, 0});
  return b.remake(op, operands, b.ops.getNamedAttr("transpose_weights", b.ops.getBoolAttr(true)));
}

} // namespace

Target liteRtTarget() {
  Target target{judge};
  target.ownForms.add(transposeWeights);
  return target;
}

} // namespace lathe::tfl
