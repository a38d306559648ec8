#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/Build/Arithmetic.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/ChannelOps.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Dialect/NN/IR/TableOps.h"
#include "Target/LiteRT/Export/Builtin.h"
#include "Target/LiteRT/Export/Quantized.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Platforms.h"
#include "Transforms/Legalize/Strategies.h"

namespace lathe::tfl {
namespace {

using namespace nn;
using Kind = Legality::Kind;

/// XNNPACK takes these ops at any rank, and past its own limit the model then fails to load.
bool isUncheckedByXnnpack(Operation *op, Value data) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return dtypeOf(data) == DType::F32 &&
         (reduce ? isConstant(reduce.getAxes())
                 : isa<UnaryOp, SoftmaxOp, ConcatOp, SplitOp, MatmulOp>(op));
}

Legality checkLegal(Operation *op, Platform platform) {
  if (isQuantizedFamily(op))
    return checkQuantized(op, platform);
  if (isa<IfOp, WhileOp, ReadVariableOp, AssignVariableOp, FindOp, DetectOp>(op))
    return {};
  // XNNPACK's gives NaN for 0.
  if (const Value x = isa<UnaryOp>(op) ? matchUnary(op->getResult(0), Unary::Rsqrt) : Value();
      x && platform != Platform::Micro && dtypeOf(x) == DType::F32 && !isKeptFromZero(x))
    return {Kind::NoForm};
  const Builtin written = builtinFor(op);
  const std::optional<Limits> limits = written ? limitsOf(*written.row, platform) : std::nullopt;
  if (!limits)
    return {Kind::NoForm, cat(nameOf(platform), " has no builtin for this form of it")};
  const Operator &row = *written.row;
  const Value data = std::get<Value>(written.operands[row.dataOperand]);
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
Legality checkForMicro(Operation *op) {
  const bool hasWideIndices =
      (isa<GatherOp, GatherNdOp>(op) && dtypeOf(op->getOperand(1)) != DType::I32) ||
      (isa<ArgReduceOp>(op) && dtypeOf(op->getResult(0)) != DType::I32);
  if (hasWideIndices)
    return {Kind::NoForm, "TensorFlow Lite Micro takes only int32 indices"};
  if (isa<ConcatOp>(op) && op->getNumOperands() > kMostMicroParts)
    return {Kind::NoForm, "it has too many parts"};
  return checkLegal(op, Platform::Micro);
}

/// The delegate's verdict stands only where the legalizer is sure to find a form that it takes.
Legality checkForGpu(Operation *op) {
  Legality onCpu = checkLegal(op, Platform::LiteRt);
  if (onCpu.kind != Kind::Legal || op->getNumResults() != 1 || !isRealFloat(op->getResult(0)) ||
      isQuantizedFamily(op) || !hasRank(op->getResult(0)) ||
      llvm::count(shapeOf(op->getResult(0)), kDynamic) > 1)
    return onCpu;
  Legality onGpu = checkLegal(op, Platform::Gpu);
  const bool canCollapse = onGpu.kind == Kind::RankTooHigh &&
                           isa<UnaryOp, BinaryOp, SelectOp>(op) &&
                           !matchBinary(op->getResult(0), Binary::Prelu);
  const bool canDecompose =
      onGpu.kind == Kind::NoForm &&
      (isa<SoftmaxOp, LocalResponseNormOp>(op) || matchUnary(op->getResult(0), Unary::Relu0To1));
  return canCollapse || canDecompose ? onGpu : onCpu;
}

/// The kernel would keep a box without area again and again. So each gets one, far from all others.
Values giveBoxesArea(Builder &b, NonMaxSuppressionOp op) {
  if (op.getRepeatsEmpty())
    return decline("its boxes have been seen to");
  const Expr boxes(b, op.getBoxes());
  const Expr sides = boxes.with(b.sub(b.slice(boxes, 1, 2, 2), b.slice(boxes, 1, 0, 2)));
  const Expr hasArea = abs(sides.at(0) * sides.at(1)) > 0;
  const Expr reach = clamp(boxes.with(b.reduce(Reduction::Max, abs(boxes), {0, 1})), 1, 1e15);
  const Expr places = upTo(b, b.dim(boxes, 0), DType::F32).expand(1) * 2 + 2;
  const Expr square(b, b.constant(Tensor::ofDoubles(DType::F32, 4, {0, 0, 1, 1})));
  Values operands(op->getOperands());
  operands[0] = hasArea.choose(boxes, (places + square) * reach);
  return b.remake(op, operands, b.ops.getNamedAttr("repeats_empty", b.ops.getBoolAttr(true)));
}

/// ATAN2 does not broadcast.
Values broadcastAtan2(Builder &b, BinaryOp op) {
  if (op.getKind() != Binary::Atan2 || builtinFor(op))
    return decline("it is no atan2 that broadcasts");
  const Value shape = broadcastShapeOf(b, op->getOperands());
  return b.remake(op, {b.broadcastTo(op.getLhs(), shape), b.broadcastTo(op.getRhs(), shape)});
}

/// The kernels need a bias, and one of unknown length cannot be a constant.
template <typename Conv>
Values addComputedBias(Builder &b, Conv op) {
  if (op.getBias() || rankOf(op) != 4 || dimOf(op, -1) != kDynamic)
    return decline("it has a bias, or can have a constant one");
  const Value channels = b.dims(op.getWeights(), std::is_same_v<Conv, ConvOp> ? 0 : -1);
  return b.remake(op, {op.getInput(), op.getWeights(), b.fill(channels, dtypeOf(op), 0)});
}

std::optional<Interval> fixedRangeOf(Operation *op, DType storage) {
  const Value y = op->getResult(0);
  auto softmax = dyn_cast<SoftmaxOp>(op);
  if (softmax && softmax.getLog())
    return Interval{-255.0F / 16, 0};
  if (matchUnary(y, Unary::Tanh) && storage == DType::I8)
    return Interval{-1, 127.0F / 128};
  if (softmax || matchUnary(y, Unary::Tanh) || matchUnary(y, Unary::Logistic))
    return Interval{0, storage == DType::I16 ? 32767.0F / 32768 : 255.0F / 256};
  return std::nullopt;
}

} // namespace

TargetRules rulesFor(Platform platform) {
  TargetRules target{[](Operation *op) { return checkLegal(op, Platform::LiteRt); }};
  target.takesHybridOps = platform != Platform::Micro;
  target.fixedRangeOf = fixedRangeOf;
  if (platform == Platform::Gpu) {
    target.checkLegal = checkForGpu;
    addGpuForms(target.workarounds);
  }
  if (platform == Platform::Micro) {
    target.checkLegal = checkForMicro;
    addMicroForms(target.targetPatterns);
    addMicroWorkarounds(target.workarounds);
  } else {
    addWorkarounds(target.workarounds);
    target.targetPatterns.add<giveBoxesArea>();
  }
  addInfinityWorkarounds(target.workarounds, platform);
  target.targetPatterns.add<transposeWeights>();
  target.targetPatterns.add<broadcastAtan2>();
  target.targetPatterns.add<addComputedBias<ConvOp>>();
  target.targetPatterns.add<addComputedBias<DepthwiseConvOp>>();
  return target;
}

} // namespace lathe::tfl
