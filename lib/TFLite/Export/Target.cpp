#include "NN/IR/Idioms.h"
#include "NN/IR/Ops.h"
#include "NN/IR/TableOps.h"
#include "TFLite/Export/Quantized.h"
#include "TFLite/Export/Spelling.h"
#include "TFLite/TFLite.h"

namespace lathe::tfl {
namespace {

using namespace nn;
using Kind = Verdict::Kind;

Verdict judge(Operation *op) {
  if (isQuantizedFamily(op))
    return judgeQuantized(op);
  if (isa<IfOp, WhileOp, ReadVariableOp, AssignVariableOp, FindOp>(op))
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

/// ATAN2 does not broadcast.
Values broadcastAtan2(Builder &b, BinaryOp op) {
  if (op.getKind() != Binary::Atan2 || spell(op))
    return {};
  const Value shape = broadcastShapeOf(b, op->getOperands());
  return b.remake(op, {b.broadcastTo(op.getLhs(), shape), b.broadcastTo(op.getRhs(), shape)});
}

/// The kernels need a bias, and one of unknown length cannot be a constant.
template <typename Conv>
Values addComputedBias(Builder &b, Conv op) {
  if (op.getBias() || rankOf(op) != 4 || dimOf(op, -1) != kDynamic)
    return {};
  const Value channels = b.dims(op.getWeights(), std::is_same_v<Conv, ConvOp> ? 0 : -1);
  return b.remake(op, {op.getInput(), op.getWeights(), b.fill(channels, dtypeOf(op), 0)});
}

} // namespace

Target liteRtTarget() {
  Target target{judge};
  target.ownForms.add(transposeWeights);
  target.ownForms.add(broadcastAtan2);
  target.ownForms.add(addComputedBias<ConvOp>);
  target.ownForms.add(addComputedBias<DepthwiseConvOp>);
  return target;
}

} // namespace lathe::tfl
