// Ops that change no result, but keep the GPU from a fault, such as merging neighbours that it must
// not. Rewrites would drop them or stumble on them, so this comes after all of those.
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Target/LiteRT/Export/Workarounds.h"
#include "Target/LiteRT/LiteRT.h"

#include <cfloat>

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

/// The GPU would drop a reshape here.
void copyFirstOperand(Operation *op) {
  mlir::OpBuilder ops(op);
  const Value x = op->getOperand(0);
  op->setOperand(0, Builder(ops, x.getLoc()).max(x, -kInfinity));
}

/// It aborts on a product of a tensor with itself.
void separateFactors(MatmulOp op) {
  if (op.getInput() == op.getWeights() && dtypeOf(op) == DType::F32 && maySuitGpu(op.getInput()))
    copyFirstOperand(op);
}

void separateFromPad(Operation *layer) {
  const Value x = layer->getOperand(0);
  auto pad = dyn_cast_or_null<PadOp>(producerBehindReshapes(x));
  if (pad && dtypeOf(x) == DType::F32 && maySuitGpu(pad) && isChangedByMerging(pad, layer))
    copyFirstOperand(layer);
}

/// Whether a mask may hide positions with -inf, and is known to leave some in each row.
bool hidesPartsOfRows(Value mask) {
  if (auto guarded = mask.getDefiningOp<SelectOp>()) {
    auto isSeen = dyn_cast_or_null<ReduceOp>(producerBehindReshapes(guarded.getCondition()));
    return isSeen && isSeen.getKind() == Reduction::Any && uniformValue(guarded.getOnFalse()) == 0;
  }
  if (!isConstant(mask) || rankOf(mask) == 0)
    return false;
  const Tensor numbers = constantValue(mask);
  int64_t most = 0;
  for (int64_t first = 0; first < numbers.size(); first += numbers.dim(-1))
    most = std::max<int64_t>(
        most, llvm::count(numbers.values<float>().slice(first, numbers.dim(-1)), -kInfinity));
  return most > 0 && most < numbers.dim(-1);
}

/// Its softmax gives NaN for a row that starts with four times -inf. The lowest float does as well.
void makeMasksFinite(ModuleOp module) {
  llvm::DenseMap<Value, Value> finite;
  module.walk([&](SoftmaxOp softmax) {
    auto sum = dyn_cast_or_null<BinaryOp>(producerBehindReshapes(softmax.getInput()));
    if (!sum || sum.getKind() != Binary::Add || !sum->hasOneUse() || softmax.getLog() ||
        dtypeOf(sum) != DType::F32 || !maySuitGpu(softmax))
      return;
    for (mlir::OpOperand &operand : sum->getOpOperands()) {
      const Value mask = operand.get();
      if (!finite.contains(mask) && hidesPartsOfRows(mask)) {
        mlir::OpBuilder ops(module.getContext());
        ops.setInsertionPointAfterValue(mask);
        finite[mask] = Builder(ops, mask.getLoc()).max(mask, -FLT_MAX);
      }
      operand.set(finite.lookup_or(mask, mask));
    }
  });
}

} // namespace

void addGpuBarriers(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isLayer(op))
      separateFromPad(op);
  });
  module.walk(separateFactors);
  makeMasksFinite(module);
  for (const FuncOp function : signaturesOf(module))
    copyOutputs(function);
  eraseDeadOps(module);
}

} // namespace lathe::tfl
