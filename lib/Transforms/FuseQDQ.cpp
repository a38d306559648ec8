#include "Transforms/FuseQDQ.h"

#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/StoredNumbers.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Kernels/Movement.h"
#include "Transforms/Layout/Layout.h"
#include "Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"

namespace lathe::nn {
namespace {

using kernels::Quantization;

Quantization parametersOf(Value x) { return quantizationOf(x.getType()); }

Value storedBehind(Value x) {
  auto op = x ? x.getDefiningOp<DequantizeOp>() : nullptr;
  return op && isQuantized(op.getInput().getType()) ? op.getInput() : Value();
}

/// Whether it has a type that integer kernels take between ops.
bool isActivation(Value x) {
  if (!isQuantized(x))
    return false;
  const Quantization q = parametersOf(x);
  return q.grid.empty() && sizeOf(q.storage) == 1 && q.high - q.low == 255;
}

Values dropReinterpreting(Builder &, QuantizedOp op) {
  const Value x = reinterpreted(op->getResult(0));
  for (const Value earlier : {x, x ? reinterpreted(x) : x})
    if (earlier && earlier.getType() == op->getResult(0).getType())
      return earlier;
  return decline("its numbers are no stored ones of the same type");
}

/// The unit in which a product of quantized operands, with its bias, comes out; none if unknown.
std::vector<float> unitsOf(Value y, int steps = 12) {
  for (Operation *op = y.getDefiningOp(); op && steps-- > 0;
       op = op->getOperand(0).getDefiningOp()) {
    if (const Value stored = storedBehind(op->getResult(0)))
      return parametersOf(stored).scales;
    if (Layer(op)) {
      const std::vector<float> input = unitsOf(op->getOperand(0), steps);
      std::vector<float> units = unitsOf(op->getOperand(1), steps);
      for (float &unit : units)
        unit *= input.size() == 1 ? input[0] : NAN;
      return units;
    }
    if (!isa<TransposeOp, ReshapeOp, PadOp>(op) && !matchBinary(op->getResult(0), Binary::Add))
      break;
  }
  return {};
}

/// Sums that are held in their own unit lose nothing, and int32 constants need no kernel.
Values dropWideSums(Builder &b, DequantizeOp op) {
  const Value stored = storedBehind(op);
  if (!stored || dtypeOf(stored) != DType::I32)
    return decline("it does not read int32 sums");
  const Quantization q = parametersOf(stored);
  if (isConstant(stored))
    return b.constant(kernels::dequantize(constantValue(stored), q));
  auto source = stored.getDefiningOp<QuantizeOp>();
  const bool isExact = source && dtypeOf(source.getInput()) == DType::F32 && q.high == INT32_MAX &&
                       q.low <= -INT32_MAX &&
                       llvm::equal(unitsOf(source.getInput()), q.scales,
                                   [](float unit, float scale) { return scale <= unit * 1.001; });
  return isExact ? source.getInput() : Values();
}

Value transposeWeights(Builder &b, Value stored, Dims order) {
  Quantization q = parametersOf(stored);
  if (llvm::count_if(q.grid, [](int64_t blocks) { return blocks > 1; }) > 1)
    return {};
  q.grid = q.grid.empty() ? q.grid : permute(q.grid, order);
  const Tensor moved = kernels::transpose(constantValue(stored), order);
  return dequantize(
      b, b.constant(toAttribute(quantizedType(b.ops.getContext(), q, moved.shape()), moved)));
}

Values transposeStored(Builder &b, TransposeOp op) {
  const Value stored = storedBehind(op.getInput());
  const Value moved = isConstant(stored) && isConstant(op.getOrder())
                          ? transposeWeights(b, stored, constantValue(op.getOrder()).toInts())
                          : Value();
  return moved ? moved : Values();
}

/// Integer kernels want one row of weights for each output.
Values turnWeights(Builder &b, MatmulOp op) {
  const Value stored = storedBehind(op.getWeights());
  const Value turned = isConstant(stored) && rankOf(stored) == 2 && !op.getTransposeWeights()
                           ? transposeWeights(b, stored, {1, 0})
                           : Value();
  return turned ? b.make<MatmulOp>(op.getInput(), turned, op.getBias(), op.getTransposeInput(),
                                   true, op.getActivation())
                : Values();
}

/// An op that moves elements can as well move the stored numbers.
Values moveStored(Builder &b, Operation *op) {
  auto pool = dyn_cast<PoolOp>(op);
  if (!isa<ReshapeOp, TransposeOp, PadOp, SliceOp, StridedSliceOp>(op) &&
      !(pool && pool.getKind() == Reduction::Max && pool.getActivation() == Activation::None &&
        rankOf(pool) == 4))
    return decline("it does not just move or pick elements");
  const Value stored = storedBehind(op->getOperand(0));
  if (!isActivation(stored) || isConstant(stored) || !hasRank(stored) || rankOf(stored) > 4 ||
      (isa<PadOp>(op) && uniformValue(op->getOperand(2)) != 0))
    return decline("its input is no quantized activation of up to four axes, or it pads with "
                   "another value than 0");
  Values operands(op->getOperands());
  operands[0] = stored;
  if (isa<PadOp>(op))
    operands[2] = withQuantizedType(
        b, b.scalar(dtypeOf(stored), static_cast<double>(parametersOf(stored).zeroPoint())),
        stored.getType());
  return dequantize(b,
                    makeQuantized(b, op, operands,
                                  withShape(stored.getType(), specOf(op->getResult(0)).shape))[0]);
}

Value fuseLayer(Builder &b, const Layer &layer, Type type) {
  Operation *op = layer.operation();
  const Value x = storedBehind(layer.input());
  const Value weights = storedBehind(layer.weights());
  if (!isActivation(x) || !weights || dtypeOf(x) != DType::I8 || dtypeOf(type) != DType::I8 ||
      dtypeOf(weights) != DType::I8 || isa<TransposeConvOp>(op) ||
      (layer.bias() && !isConstant(layer.bias())))
    return {};
  auto matmul = dyn_cast<MatmulOp>(op);
  if (!isConstant(weights))
    return matmul && isActivation(weights) && !layer.bias() &&
                   layer.activation() == Activation::None && rankOf(x) <= 4
               ? makeQuantized(b, op, {x, weights}, type)[0]
               : Value();
  const Quantization q = parametersOf(weights);
  const int64_t channels = layer.channels();
  if (llvm::count(q.zeroPoints, 0) != std::ssize(q.zeroPoints) || q.high < 64 ||
      (!q.grid.empty() && (q.grid[resolveAxis(layer.channelAxis(), rankOf(weights))] != channels ||
                           q.scales.size() != channels)) ||
      (matmul ? rankOf(weights) != 2 || matmul.getTransposeInput() || !matmul.getTransposeWeights()
              : rankOf(x) != 4))
    return {};
  Quantization sums{DType::I32, INT32_MIN,   INT32_MAX, q.grid.empty() ? Shape() : Shape{channels},
                    q.scales,   q.zeroPoints};
  for (float &scale : sums.scales)
    scale *= parametersOf(x).scale();
  const Tensor bias = kernels::quantize(
      layer.bias() ? constantValue(layer.bias()) : Tensor::zeros(DType::F32, channels), sums);
  if (llvm::any_of(bias.values<int32_t>(), [](int64_t value) { return std::abs(value) > 1 << 30; }))
    return {};
  return makeQuantized(
      b, op,
      {x, weights, b.constant(toAttribute(quantizedType(op->getContext(), sums, channels), bias))},
      type)[0];
}

Values fuse(Builder &b, QuantizeOp op) {
  const Value x = op.getInput();
  Operation *source = x.getDefiningOp();
  if (isConstant(x) && isRealFloat(x))
    return b.constant(
        toAttribute(op.getType(), kernels::quantize(constantValue(x), parametersOf(op))));
  if (const Value stored = storedBehind(x); stored && stored.getType() == op.getType())
    return stored;
  if (!isActivation(op) || !source || !x.hasOneUse() || !hasRank(x) || rankOf(x) > 4)
    return decline("it does not round an activation that has one user and up to four axes");
  if (isa<TransposeOp, ReshapeOp>(source) && dtypeOf(x) == DType::F32)
    return makeQuantized(b, source,
                         {quantize(b, source->getOperand(0), op.getType()), source->getOperand(1)},
                         op.getType());
  if (const Layer layer(source); layer)
    if (const Value fused = fuseLayer(b, layer, op.getType()))
      return fused;
  auto binary = dyn_cast<BinaryOp>(source);
  if (!binary || !llvm::is_contained({Binary::Add, Binary::Sub, Binary::Mul}, binary.getKind()))
    return decline("it rounds no sum, difference or product");
  const Values operands{storedBehind(binary.getLhs()), storedBehind(binary.getRhs())};
  return llvm::all_of(
             operands,
             [&](Value part) { return isActivation(part) && dtypeOf(part) == dtypeOf(op); })
             ? makeQuantized(b, source, operands, op.getType())
             : Values();
}

/// What has a type that no kernel takes goes back to arithmetic.
Values expandLeftovers(Builder &b, Operation *op) {
  if (!isQuantizedFamily(op) || op->getNumResults() != 1)
    return decline("it is no quantized op with one result");
  const Value x = op->getOperand(0);
  const Value y = op->getResult(0);
  if (isa<DequantizeOp>(op) && isQuantized(x)) {
    if (isConstant(x))
      return decline("its input is constant");
    if (auto source = x.getDefiningOp<QuantizeOp>();
        source && !isActivation(x) && isRealFloat(source.getInput()))
      return realsOf(b, roundToStored(b, source.getInput(), parametersOf(x)), parametersOf(x));
    const Value plain = reinterpreted(x);
    return plain && !isQuantized(plain) ? realsOf(b, plain, parametersOf(x)) : Values();
  }
  if (!reinterpreted(y) || !isQuantized(x))
    return decline("it does not reinterpret quantized numbers");
  auto source = x.getDefiningOp<QuantizeOp>();
  const Value reals =
      source && isRealFloat(source.getInput()) ? Value(source.getInput()) : dequantize(b, x);
  const Value plain =
      isConstant(x) ? b.constant(constantValue(x)) : roundToStored(b, reals, parametersOf(x));
  return isQuantized(y) ? withQuantizedType(b, plain, y.getType()) : plain;
}

/// Plain integers that are only ever read as quantized ones, or that are made so, take that type.
void retypePorts(FuncOp function) {
  for (Value input : function.getArguments()) {
    Operation *user = input.hasOneUse() ? *input.user_begin() : nullptr;
    if (user && isa<QuantizedOp>(user) && reinterpreted(user->getResult(0)) &&
        isActivation(user->getResult(0)))
      input.setType(user->getResult(0).getType());
  }
  for (mlir::OpOperand &output : function.front().back().getOpOperands())
    if (const Value typed = reinterpreted(output.get()); isActivation(typed))
      output.set(typed);
  updateFunctionType(function);
}

} // namespace

void fuseQDQ(ModuleOp module) {
  bool isNeeded = findQuantizingArithmetic(module);
  module.walk([&](Operation *op) { isNeeded |= isQuantizedFamily(op); });
  if (!isNeeded)
    return;
  for (const FuncOp function : signaturesOf(module))
    retypePorts(function);
  Rules rules;
  rules.add<dropReinterpreting>();
  rules.add<dropWideSums>();
  rules.add<transposeStored>();
  rules.add<turnWeights>();
  rewrite(module, rules);
  // The float rewrites put paddings, biases and activations into the products.
  propagateLayout(module);
  simplify(module);
  recognize(module);
  optimize(module);
  rules.add<fuse>();
  rules.addFallback<moveStored>();
  rewrite(module, rules);
  Rules leftovers;
  leftovers.addFallback<expandLeftovers>();
  rewrite(module, leftovers);
}

} // namespace lathe::nn
