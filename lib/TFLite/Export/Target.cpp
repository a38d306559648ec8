#include "NN/IR/ChannelOps.h"
#include "NN/IR/Idioms.h"
#include "NN/IR/Ops.h"
#include "NN/IR/SignalOps.h"
#include "NN/IR/TableOps.h"
#include "NN/Transforms/Match.h"
#include "TFLite/Export/Quantized.h"
#include "TFLite/Export/Spelling.h"
#include "TFLite/Platforms.h"
#include "TFLite/TFLite.h"

namespace lathe::tfl {
namespace {

using namespace nn;
using Kind = Verdict::Kind;

constexpr size_t kMostMicroParts = 10;

/// XNNPACK takes these ops at any rank, and past its own limit the model then fails to load.
bool isUncheckedByXnnpack(Operation *op, Value data) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return dtypeOf(data) == DType::F32 &&
         (reduce ? isConstant(reduce.getAxes())
                 : isa<UnaryOp, SoftmaxOp, ConcatOp, SplitOp, MatmulOp>(op));
}

Verdict judge(Operation *op, Platform platform) {
  if (isQuantizedFamily(op))
    return judgeQuantized(op);
  if (isa<IfOp, WhileOp, ReadVariableOp, AssignVariableOp, FindOp, DetectOp>(op))
    return {};
  const Spelling spelling = spell(op);
  const std::optional<Limits> limits = spelling ? limitsOf(*spelling.row, platform) : std::nullopt;
  if (!limits)
    return {Kind::NoForm, cat(nameOf(platform), " has no builtin for this form of it")};
  const Operator &row = *spelling.row;
  const Value data = std::get<Value>(spelling.operands[row.dataOperand]);
  for (const Value value : {data, isa<CastOp>(op) ? op->getResult(0) : data})
    if (!limits->dtypes.has(dtypeOf(value)))
      return {.kind = Kind::WrongDType,
              .reason =
                  cat(nameOf(platform), "'s ", row.name.upper(), " does not take ", dtypeOf(value)),
              .dtype = dtypeOf(value),
              .dtypes = limits->dtypes};
  const int64_t maxRank =
      std::min(limits->maxRank, isUncheckedByXnnpack(op, data) ? kXnnpackRank : kMaxRank);
  for (const Value value : {data, Value(op->getResult(0))})
    if (hasRank(value) && rankOf(value) > maxRank)
      return {Kind::RankTooHigh,
              cat(nameOf(platform), "'s ", row.name.upper(), " takes rank ", maxRank,
                  " at most, not ", rankOf(value)),
              maxRank};
  return {};
}

/// Micro's kernels take only int32 indices, and join ten tensors at most.
Verdict judgeForMicro(Operation *op) {
  const bool hasWideIndices =
      (isa<GatherOp, GatherNdOp>(op) && dtypeOf(op->getOperand(1)) != DType::I32) ||
      (isa<ArgReduceOp>(op) && dtypeOf(op->getResult(0)) != DType::I32);
  if (hasWideIndices)
    return {Kind::NoForm, "TensorFlow Lite Micro takes only int32 indices"};
  if (isa<ConcatOp>(op) && op->getNumOperands() > kMostMicroParts)
    return {Kind::NoForm, "it has too many parts"};
  return judge(op, Platform::Micro);
}

/// The delegate's verdict stands only where the legalizer is sure to find a form that it takes.
Verdict judgeForGpu(Operation *op) {
  Verdict onCpu = judge(op, Platform::LiteRt);
  if (onCpu.kind != Kind::Legal || op->getNumResults() != 1 || !isRealFloat(op->getResult(0)) ||
      !specOf(op->getResult(0)).isStatic())
    return onCpu;
  Verdict onGpu = judge(op, Platform::Gpu);
  const bool canCollapse = onGpu.kind == Kind::RankTooHigh &&
                           isa<UnaryOp, BinaryOp, SelectOp>(op) &&
                           !matchBinary(op->getResult(0), Binary::Prelu);
  const bool canDecompose =
      onGpu.kind == Kind::NoForm &&
      (isa<SoftmaxOp, LocalResponseNormOp>(op) || matchUnary(op->getResult(0), Unary::Relu0To1));
  return canCollapse || canDecompose ? onGpu : onCpu;
}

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

Target liteRtTarget() { return targetFor(Platform::LiteRt); }

Target targetFor(Platform platform) {
  Target target{[](Operation *op) { return judge(op, Platform::LiteRt); }};
  if (platform == Platform::Gpu)
    target.judge = judgeForGpu;
  if (platform == Platform::Micro) {
    target.judge = judgeForMicro;
    target.ownForms.add(joinInStages);
    target.ownForms.addFor<GatherOp, GatherNdOp>(narrowIndices);
    target.ownForms.add(findInInt32);
  }
  target.ownForms.add(transposeWeights);
  target.ownForms.add(broadcastAtan2);
  target.ownForms.add(addComputedBias<ConvOp>);
  target.ownForms.add(addComputedBias<DepthwiseConvOp>);
  return target;
}

} // namespace lathe::tfl
