#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Target/LiteRT/Export/Workarounds.h"

namespace lathe::tfl {
namespace {

using namespace nn;

bool hasFixedSizes(Value x) {
  return hasRank(x) && rankOf(x) >= 1 && rankOf(x) <= 4 && isStatic(Dims(shapeOf(x)).drop_front());
}

Values splitActivation(Builder &b, TransposeConvOp op) {
  if (op.getActivation() == Activation::None)
    return decline("it has no activation");
  return b.activate(op.getActivation(),
                    b.remake(op, op->getOperands(), b.kind("activation", Activation::None))[0]);
}

Values broadcastByTiling(Builder &b, BroadcastToOp op) {
  const bool isBool = dtypeOf(op) == DType::Bool;
  if (!hasFixedSizes(op) || !hasRank(op.getInput()) ||
      (!isBool && dtypeOf(op) != DType::F32 && dtypeOf(op) != DType::I32))
    return decline("its sizes are open, or the GPU does not tile its dtype");
  const Shape from =
      concatDims({Shape(rankOf(op) - rankOf(op.getInput()), 1), shapeOf(op.getInput())});
  Shape times = shapeOf(op);
  if (times[0] == kDynamic)
    return decline("the batch's repeats are not known");
  for (auto [count, size] : llvm::zip(times, from))
    count = size == 1 ? count : 1;
  if (!isStatic(from))
    return decline("the input's sizes are not known");
  const Value x = b.reshape(isBool ? b.cast(op.getInput(), DType::F32) : op.getInput(), from);
  return b.cast(b.make<TileOp>(x, b.ints(times)), dtypeOf(op));
}

/// The GPU takes only a vector of int32 indices.
Values gatherByVector(Builder &b, GatherOp op) {
  const Value indices = op.getIndices();
  if (!hasFixedSizes(op) || !hasFixedSizes(op.getInput()) || op.getBatchRank() != 0 ||
      !hasRank(indices) || (rankOf(indices) == 1 && dtypeOf(indices) == DType::I32) ||
      (dtypeOf(indices) != DType::I32 && !isConstant(indices)) || dtypeOf(op) != DType::F32)
    return decline("its indices suit the GPU already, or cannot be made to");
  return b.reshape(b.remake(op, {op.getInput(), b.reshape(b.asInts(indices), -1)})[0], shapeOf(op));
}

/// The GPU broadcasts a condition, but of the choices only a constant scalar.
Values broadcastChoices(Builder &b, SelectOp op) {
  if (!hasFixedSizes(op) || !specOf(op).isStatic() || dtypeOf(op) != DType::F32)
    return decline("it is not float32 of fixed sizes");
  Values operands(op->getOperands());
  for (Value &x : llvm::drop_begin(operands))
    if (shapeOf(x) != shapeOf(op) && !(rankOf(x) == 0 && isConstant(x)))
      x = b.broadcastTo(x, b.shape(op));
  return llvm::equal(operands, op->getOperands()) ? Values() : b.remake(op, operands);
}

Values searchForMaximum(Builder &b, ArgReduceOp op) {
  if (op.getKind() != Reduction::Min || dtypeOf(op.getInput()) != DType::F32)
    return decline("it is no float32 argmin");
  return b.make<ArgReduceOp>(negate(b, op.getInput()), op.getAxis(), Reduction::Max, op.getTo());
}

Values padAsImage(Builder &b, Operation *op) {
  const Value x = op->getOperand(0);
  return hasFixedSizes(x) && rankOf(x) < 3 && dtypeOf(x) == DType::F32 &&
                 isConstant(op->getOperand(1))
             ? liftRank(b, op, 4 - rankOf(x))
             : Values();
}

} // namespace

void addGpuForms(Rules &rules) {
  rules.add<splitActivation>();
  rules.add<broadcastByTiling>();
  rules.add<gatherByVector>();
  rules.add<broadcastChoices>();
  rules.add<searchForMaximum>();
  rules.addFor<padAsImage, PadOp, MirrorPadOp>();
}

} // namespace lathe::tfl
