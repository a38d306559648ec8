// The GPU merges some neighbouring ops that it must not. What keeps them apart computes nothing,
// and any rewrite would drop it, so this comes after all of them.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "Target/LiteRT/LiteRT.h"

namespace lathe::tfl {
namespace {

using namespace nn;

/// The GPU has four axes for every tensor, so many reshapes are nothing to it.
Operation *producerBehindReshapes(Value x) {
  while (onlyReshapes(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x.getDefiningOp();
}

bool anyUserPastReshapes(Value x, function_ref<bool(Operation *)> test) {
  return llvm::any_of(x.getUsers(), [&](Operation *user) {
    return onlyReshapes(user) ? anyUserPastReshapes(user->getResult(0), test) : test(user);
  });
}

bool isLayer(Operation *op) {
  return isa<ConvOp, DepthwiseConvOp, TransposeConvOp, MatmulOp, PoolOp>(op);
}

bool scalesOrShifts(Operation *op) {
  auto binary = dyn_cast<BinaryOp>(op);
  return binary && isArithmetic(binary.getKind()) &&
         (binary.getLhs() == binary.getRhs() || llvm::any_of(op->getOperands(), [](Value x) {
            return isConstant(x) || x.getDefiningOp<DequantizeOp>();
          }));
}

/// It folds a pad, a factor or an offset into a layer beside it, though an output lies between.
bool mayBeFoldedAway(Value output) {
  Operation *producer = producerBehindReshapes(output);
  if (!producer || !isRealFloat(output) || !maySuitGpu(output))
    return false;
  if (isLayer(producer))
    return anyUserPastReshapes(output, scalesOrShifts);
  return (scalesOrShifts(producer) || isa<PadOp>(producer)) && anyUserPastReshapes(output, isLayer);
}

/// An output that is an input, or another output, is never written.
void copyOutputs(FuncOp function) {
  Operation &end = function.front().back();
  mlir::OpBuilder ops(&end);
  llvm::DenseSet<Value> seen;
  for (mlir::OpOperand &output : end.getOpOperands()) {
    const Value x = output.get();
    const bool isShared = !seen.insert(x).second || isa<mlir::BlockArgument>(x);
    if ((!isShared && !mayBeFoldedAway(x)) || isConstant(x) || !canReshapeLike(x) ||
        !(isNumeric(dtypeOf(x)) || dtypeOf(x) == DType::Bool))
      continue;
    Builder b(ops, x.getLoc());
    const Value shape = b.ints(*asReshapeOperand(shapeOf(x)));
    const Value floats = isQuantized(x) ? dequantize(b, x) : x;
    auto copy = ReshapeOp::create(ops, x.getLoc(), floats.getType(), floats, shape);
    output.set(isQuantized(x) ? makeQuantized(b, copy, {x, shape}, x.getType())[0] : copy);
  }
}

/// It makes any pad the padding of the layer after it, which is zeros to a convolution and is left
/// out of a pool.
bool isChangedByMerging(PadOp pad, Operation *layer) {
  const std::optional<double> value = uniformValue(pad.getValue());
  auto pool = dyn_cast<PoolOp>(layer);
  if (!pool)
    return value != 0;
  if (pool.getKind() != Reduction::Max || pool.getPadding() != Padding::Valid)
    return true;
  return value != -kInfinity && !(value == 0 && isNeverNegative(pad.getInput()));
}

void separateFromPad(Operation *layer) {
  const Value x = layer->getOperand(0);
  auto pad = dyn_cast_or_null<PadOp>(producerBehindReshapes(x));
  if (!pad || dtypeOf(x) != DType::F32 || !maySuitGpu(pad) || !isChangedByMerging(pad, layer))
    return;
  mlir::OpBuilder ops(layer);
  Builder b(ops, pad.getLoc());
  layer->setOperand(0, b.binary(Binary::Max, x, -kInfinity));
}

} // namespace

void addGpuBarriers(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isLayer(op))
      separateFromPad(op);
  });
  for (const FuncOp function : signaturesOf(module))
    copyOutputs(function);
  eraseDeadOps(module);
}

} // namespace lathe::tfl
