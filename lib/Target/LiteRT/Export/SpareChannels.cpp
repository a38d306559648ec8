// The GPU keeps channels in fours, and computes on the spare ones too. A logarithm or a quotient
// makes those infinite or NaN, which then spoils a sum over the channels. Its searches may find
// a spare channel.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/UnaryKind.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "llvm/ADT/SetVector.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr int64_t kLanes = 4;

bool maySpoilSpareChannels(Value x) {
  auto hasAllChannels = [&](Value y) {
    return hasRank(y) && rankOf(y) > 0 && shapeOf(y).back() == shapeOf(x).back();
  };
  llvm::SetVector<Value> reached;
  reached.insert(x);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (isConstant(reached[i]) || !isa_and_nonnull<UnaryOp, BinaryOp, SelectOp, ReshapeOp>(op))
      continue;
    if (auto unary = dyn_cast<UnaryOp>(op);
        unary && llvm::is_contained({Unary::Log, Unary::Rsqrt, Unary::Sqrt}, unary.getKind()))
      return true;
    if (auto binary = dyn_cast<BinaryOp>(op);
        binary &&
        llvm::is_contained({Binary::Div, Binary::FloorDiv, Binary::FloorMod}, binary.getKind()) &&
        hasAllChannels(binary.getRhs()))
      return true;
    if (matchBinary(reached[i], Binary::Pow) && hasPole(op))
      return true;
    reached.insert_range(llvm::make_filter_range(op->getOperands(), hasAllChannels));
  }
  return false;
}

bool sumsChannels(Operation *op) {
  if (auto quantized = dyn_cast<QuantizedOp>(op))
    return llvm::is_contained({MatmulOp::getOperationName(), ConvOp::getOperationName()},
                              quantized.getOp());
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce)
    return true;
  const std::optional<Shape> axes = constantInts(reduce.getAxes());
  const int64_t rank = rankOf(reduce.getInput());
  return axes && llvm::is_contained({Reduction::Sum, Reduction::Mean}, reduce.getKind()) &&
         llvm::is_contained(resolveAxes(*axes, rank), rank - 1);
}

/// x -> slice(pad(x)), whose spare channels are zeros.
Values clearSpareChannels(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  if (!maySuitGpu(x) || dtypeOf(x) != DType::F32 || shapeOf(x).back() <= 0 ||
      shapeOf(x).back() % kLanes == 0 || !sumsChannels(op) || !maySpoilSpareChannels(x))
    return decline("it sums no spoilt channel");
  const int64_t channels = shapeOf(x).back();
  Shape amounts(2 * rankOf(x), 0);
  amounts.back() = kLanes - channels % kLanes;
  const Value cleared = b.slice(b.pad(x, amounts), rankOf(x) - 1, 0, channels);
  Operation *copy = b.ops.clone(*op);
  copy->setOperand(0, cleared);
  return {copy->result_begin(), copy->result_end()};
}

/// Copies of the first channels fill the spare ones. They come later, so they never win.
Values fillSpareChannels(Builder &b, ArgReduceOp op) {
  const Value x = op.getInput();
  const std::optional<Shape> axis = constantInts(op.getAxis());
  if (op.getKind() != Reduction::Max || !axis || !maySuitGpu(x) || rankOf(x) < 2 ||
      !DTypeSet{DType::F32, DType::I32}.has(dtypeOf(x)) ||
      resolveAxis((*axis)[0], rankOf(x)) != rankOf(x) - 1 || dimOf(x, -1) < 2 ||
      dimOf(x, -1) % kLanes == 0)
    return decline("it searches no spare channel");
  const Value first = b.slice(x, rankOf(x) - 1, 0, kLanes - dimOf(x, -1) % kLanes);
  return b.remake(op, {b.concat({x, first}, -1), op.getAxis()});
}

/// A fifth axis keeps the GPU away.
Values liftTopK(Builder &b, TopKOp op) {
  const Value x = op.getInput();
  if (!maySuitGpu(x) || dtypeOf(x) != DType::F32 ||
      (dimOf(x, -1) > 0 && dimOf(x, -1) % kLanes == 0))
    return decline("the GPU searches its rows rightly, or not at all");
  Values results = b.remake(op, {withRank(b, x, kGpuRank + 1), op.getK()});
  for (Value &result : results)
    result = b.squeeze(result, iota(0, kGpuRank + 1 - rankOf(x)));
  return results;
}

} // namespace

void addSpareChannels(Rules &rules) {
  rules.add<fillSpareChannels>();
  rules.add<liftTopK>();
  rules.addFor<clearSpareChannels, MatmulOp, ConvOp, ReduceOp, QuantizedOp>();
}

} // namespace lathe::tfl
