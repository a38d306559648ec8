#include "Target/StableHLO/Export/Quantized.h"

#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Target/StableHLO/Export/OpEmitter.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::hlo {
namespace {

using namespace nn;
using kernels::Quantization;

Quantization parametersOf(Value x) { return quantizationOf(x.getType()); }
bool hasOneScale(Value x) { return isQuantized(x) && parametersOf(x).grid.empty(); }

/// StableHLO has no blocks, and no storage beyond 32 bits.
bool hasType(Value x) {
  const Quantization q = parametersOf(x);
  return sizeOf(q.storage) <= 4 &&
         (q.grid.empty() || llvm::any_of(llvm::zip(q.grid, shapeOf(x)), [&](auto axis) {
            return std::get<0>(axis) == std::get<1>(axis) &&
                   std::get<0>(axis) == std::ssize(q.scales);
          }));
}

/// Whether StableHLO multiplies these quantized operands as they are.
bool isIntegerProduct(Operation *op, Operation *twin) {
  if (!isa<MatmulOp, ConvOp, DepthwiseConvOp>(twin) || !hasOneScale(op->getOperand(0)) ||
      !isQuantized(op->getOperand(1)) || !isQuantized(op->getResult(0)) ||
      needsRuntimePadding(twin))
    return false;
  const Quantization weights = parametersOf(op->getOperand(1));
  return dtypeOf(op->getOperand(0)) == DType::I8 && weights.storage == DType::I8 &&
         weights.high >= 64 &&
         llvm::count(weights.zeroPoints, 0) == std::ssize(weights.zeroPoints) &&
         (weights.grid.empty() ||
          (hasType(op->getOperand(1)) &&
           weights.grid[resolveAxis(Layer(twin).channelAxis(), std::ssize(weights.grid))] > 1));
}

bool keepsParameters(Operation *op) {
  SmallVector<Type> types;
  for (const Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (isQuantized(type))
      types.push_back(mlir::getElementTypeOrSelf(type));
  return llvm::all_equal(types);
}

/// The product into int32 sums, their bias, and their rounding, each as an op.
Value splitProduct(Builder &b, Operation *op, Operation *twin) {
  const Value result = op->getResult(0);
  Quantization sums{DType::I32, INT32_MIN, INT32_MAX};
  for (const float scale : parametersOf(op->getOperand(1)).scales)
    sums.scales.push_back(scale * parametersOf(op->getOperand(0)).scale());
  sums.zeroPoints.resize(sums.scales.size());
  auto typeFor = [&](Dims shape) {
    if (sums.scales.size() > 1)
      sums.grid = concatDims({Shape(shape.size() - 1, 1), std::ssize(sums.scales)});
    return quantizedType(op->getContext(), sums, shape);
  };
  twin->setAttr("activation", b.ops.getStringAttr("none"));
  Value y = makeQuantized(b, twin, op->getOperands().take_front(2), typeFor(shapeOf(result)))[0];
  if (op->getNumOperands() > 2) {
    const Value given = op->getOperand(2);
    const Value bias = withQuantizedType(
        b,
        b.cast(isConstant(given) ? b.constant(constantValue(given)) : storedOf(b, given),
               DType::I32),
        typeFor(shapeOf(given)));
    mlir::OperationState add(b.location, BinaryOp::getOperationName());
    BinaryOp::build(b.ops, add, y.getType(), y, bias, Binary::Add);
    const mlir::OwningOpRef<Operation *> draft = Operation::create(add);
    y = makeQuantized(b, *draft, {y, bias}, y.getType())[0];
  }
  return quantize(b, y, result.getType());
}

Value clampStored(Builder &b, Value y, Activation activation) {
  const Quantization whole = parametersOf(y);
  const Quantization kept = whole.clampedTo(clampOf(activation));
  return kept == whole ? y
                       : withQuantizedType(b,
                                           clamp(b, storedOf(b, y), static_cast<double>(kept.low),
                                                 static_cast<double>(kept.high)),
                                           y.getType());
}

/// The input of a product with dynamic range, rounded as kernels::roundRunsToInt8 rounds it.
Value roundRuns(Expr x, Dims axes, bool asymmetric) {
  const Expr low = min(x.with(x.b->reduce(Reduction::Min, x, axes, true)), 0.0);
  const Expr high = max(x.with(x.b->reduce(Reduction::Max, x, axes, true)), 0.0);
  const Expr range = asymmetric ? high - low : max(-low, high);
  const double levels = asymmetric ? 255 : 127;
  const Expr safe = (range > 0).choose(range, levels);
  const Expr scale = safe / levels;
  if (!asymmetric)
    return roundHalfAway(x * (levels / safe)) * scale;
  const Expr zero = roundHalfAway(-128 - low / scale);
  return (clamp(roundHalfAway(zero + x * (1 / scale)), -128, 127) - zero) * scale;
}

Values expandHybrid(Builder &b, QuantizedOp op, Operation *twin) {
  Values operands(op->getOperands());
  // Old files call their signed weights uint8.
  if (Quantization weights = parametersOf(operands[1]); weights.storage == DType::U8) {
    llvm::fill(weights.zeroPoints, 0);
    operands[1] = realsOf(b, bitcast(b, storedOf(b, operands[1]), DType::I8), weights);
  }
  if (auto matmul = dyn_cast<MatmulOp>(twin); !matmul || !matmul.getTransposeInput())
    operands[0] = roundRuns({b, operands[0]}, matmul ? Shape{-1} : iota(1, rankOf(operands[0])),
                            op.getAsymmetricInput());
  return computeInFloat(b, op, operands);
}

Values moveStored(Builder &b, Operation *op, Operation *twin) {
  Values operands;
  for (const Value x : op->getOperands())
    operands.push_back(isFloat(dtypeOf(x)) ? roundToStored(b, x, parametersOf(op->getResult(0)))
                                           : storedOf(b, x));
  Values results = b.remake(twin, operands);
  for (auto [result, type] : llvm::zip(results, op->getResultTypes()))
    result = isQuantized(type) ? withQuantizedType(b, result, type) : result;
  return results;
}

} // namespace

bool isWrittenWhole(Operation *op, QuantizedTypes types) {
  const Value x = op->getOperand(0);
  const Value result = op->getResult(0);
  if (reinterpreted(result) || (isa<DequantizeOp>(op) && !isQuantized(x)))
    return true;
  if (!isa<QuantizedOp>(op))
    return types == QuantizedTypes::Keep && hasType(isQuantized(result) ? result : x) &&
           (!isQuantized(x) || hasType(x));
  const FloatTwin twin(op);
  if (isa<ShapeOp>(twin.op))
    return true;
  if (types != QuantizedTypes::Keep || !isQuantized(result) || !obstacleTo(twin.op).empty())
    return false;
  if (auto binary = dyn_cast<BinaryOp>(twin.op))
    return binary.getKind() == Binary::Add && llvm::all_of(op->getOperands(), [&](Value part) {
             return isQuantized(part) && dtypeOf(part) == dtypeOf(result) &&
                    (hasOneScale(part) || dtypeOf(part) == DType::I32);
           });
  if (isIntegerProduct(op, twin.op))
    return dtypeOf(result) == DType::I32;
  return isa<ReshapeOp, ExpandDimsOp, SqueezeOp, TransposeOp, ConcatOp, SliceOp, GatherOp>(
             twin.op) &&
         hasOneScale(x) && keepsParameters(op);
}

Values expandQuantized(Builder &b, Operation *op, QuantizedTypes types) {
  const Value x = op->getOperand(0);
  const Value result = op->getResult(0);
  if (isa<DequantizeOp>(op))
    return realsOf(b, storedOf(b, x), parametersOf(x));
  if (isa<QuantizeOp>(op) && !(hasOneScale(x) && hasOneScale(result)))
    return withQuantizedType(b, roundToStored(b, dequantize(b, x), parametersOf(result)),
                             result.getType());
  if (isa<QuantizeOp>(op))
    return withQuantizedType(b, computeInIntegers(b, op), result.getType());
  const FloatTwin twin(op);
  const Activation activation = activationOf(twin.op);
  if (onlyMovesElements(twin.op) && !isa<SpaceToBatchOp>(twin.op) &&
      activation == Activation::None && (keepsParameters(op) || !isa<ConcatOp>(twin.op)))
    return moveStored(b, op, twin.op);
  if (Layer(twin.op) && !isQuantized(x) && isQuantized(op->getOperand(1)))
    return expandHybrid(b, cast<QuantizedOp>(op), twin.op);
  if (types == QuantizedTypes::Keep && isIntegerProduct(op, twin.op))
    return clampStored(b, splitProduct(b, op, twin.op), activation);
  if (types == QuantizedTypes::Integer && hasOneScale(x) && hasOneScale(result))
    if (const Value stored = computeInIntegers(b, op))
      return withQuantizedType(b, stored, result.getType());
  return computeInFloat(b, op, op->getOperands());
}

} // namespace lathe::hlo
