#include "Quantize/WeightOps.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"
#include "Quantize/Patches.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Null if it has none. Float16 also serves the operands of arithmetic, which have no channels.
Value storedOperandOf(Operation *op, Mode mode) {
  if (weightedLayer(op) || isLookup(op))
    return weightsOf(op);
  auto binary = dyn_cast<BinaryOp>(op);
  if (mode != Mode::Fp16 || !binary || !isArithmetic(binary.getKind()) ||
      binary.getKind() == Binary::Div)
    return {};
  for (const Value operand : op->getOperands())
    if (isConstant(operand) && isFloat32(operand))
      return operand;
  return {};
}

Values keepIfLegal(QuantizedBuilder &d, const Values &results) {
  return d.isLegal(results[0]) ? results : Values();
}

Values inHalves(QuantizedBuilder &d, Operation *op, Value weights) {
  constexpr double kLargestHalf = 65504;
  const Tensor values = constantValue(weights);
  const double peak =
      kernels::reduce(Reduction::Max, kernels::unary(Unary::Abs, values), iota(0, values.rank()))
          .toDoubles()[0];
  releaseConstant(weights);
  if (!(peak <= kLargestHalf))
    return {};
  mlir::IRMapping changes;
  changes.map(weights, dequantize(d.b, d.b.cast(d.made(weights), DType::F16)));
  return keepIfLegal(d, ValueRange(d.clone(op, changes)->getResults()));
}

/// Takes the rows and their scales, and only then makes floats of them.
Values lookUp(QuantizedBuilder &d, GatherOp op, WeightFormat format) {
  const Value table = op.getInput();
  if (resolveAxis(op.getAxis(), rankOf(table)) != 0 || elementsOf(table) / dimOf(table, 0) < 8)
    return {};
  const auto &weights = d.weights.round(op, format);
  if (!weights)
    return {};
  const Quantization &q = weights->quantization;
  const Quantization whole{q.storage, q.low, q.high, {}, {1}, {0}};
  const Value indices = d.made(op.getIndices());
  Value scales =
      d.b.constant(Tensor::ofDoubles(DType::F32, q.grid, llvm::to_vector_of<double>(q.scales)));
  const Shape blocks{dimOf(table, 0), q.grid.back(), format.blockSize};
  const Value steps =
      format.blockSize
          ? d.b.reshape(d.b.div(d.b.reshape(d.made(table), blocks), d.b.expandDims(scales, -1)),
                        shapeOf(table))
          : d.b.div(d.made(table), scales);
  const Value levels = d.quantized(op, {d.convert(steps, whole), indices}, whole)[0];
  if (!d.isLegal(levels))
    return {};
  const Value rows = dequantize(d.b, levels);
  if (!format.blockSize)
    return d.b.mul(rows, d.b.remake(op, {scales, indices})[0]);
  scales = d.b.remake(op, {dequantize(d.b, d.b.cast(scales, DType::F16)), indices})[0];
  return d.b.reshape(
      d.b.mul(d.b.reshape(rows, {-1, format.blockSize}), d.b.reshape(scales, {-1, 1})),
      d.b.shape(rows));
}

/// Whether LiteRT has a fast kernel that rounds the op's float input as it runs.
bool hasHybridKernel(Operation *op) {
  return isDense(op) ||
         (isa<ConvOp>(op) && dimOf(op->getOperand(0), -1) == dimOf(op->getOperand(1), -1));
}

Values multiplyPatches(QuantizedBuilder &d, ConvOp op, const RoundedWeights &weights) {
  const Layer layer(op);
  const Value patches = patchesOf(d.b, op, d.asFloat(layer.input()));
  const Value matrix = d.b.reshape(d.made(layer.weights()), {layer.channels(), -1});
  const Tensor bias = correctedBias(layer, weights);
  const Value offsets = bias ? d.b.constant(bias) : Value();
  // It is left for dead.
  const Value product =
      d.b.make<MatmulOp>(patches, matrix, offsets, false, true, layer.activation());
  Values operands(product.getDefiningOp()->getOperands());
  operands[1] = materialize(d.b, weights, matrix);
  return keepIfLegal(d, d.quantized(product.getDefiningOp(), operands, std::nullopt, true));
}

Values multiply(QuantizedBuilder &d, const Layer &layer, Mode mode, WeightFormat format) {
  Operation *op = layer.operation();
  const auto &weights = d.weights.round(op, format);
  if (!weights)
    return {};
  if (format.isMatrix)
    return multiplyPatches(d, cast<ConvOp>(op), *weights);
  // A delegate expands no 4-bit weights, but multiplies by them.
  const bool isHybrid =
      format.bits == 4
          ? isDense(op) && (format.blockSize || mode == Mode::DynamicInt4 || d.target.isDelegated)
          : (mode == Mode::Dynamic || mode == Mode::DynamicInt4) && hasHybridKernel(op);
  const Value levels = materialize(d.b, *weights, d.made(layer.weights()));
  Values operands{d.asFloat(layer.input()), isHybrid ? levels : dequantize(d.b, levels)};
  if (isa<TransposeConvOp>(op))
    operands.push_back(d.made(op->getOperand(2)));
  if (const Tensor bias = correctedBias(layer, *weights))
    operands.push_back(d.b.constant(bias));
  if (isHybrid)
    return keepIfLegal(
        d, d.quantized(op, operands, std::nullopt, isDense(op) || layer.channels() > 1));
  Operation *copy = d.clone(op);
  copy->setOperands(operands);
  return keepIfLegal(d, ValueRange(copy->getResults()));
}

} // namespace

int64_t weightCountOf(Operation *op, Mode mode) {
  const Value weights = storedOperandOf(op, mode);
  return weights ? elementsOf(weights) : 0;
}

WeightFormat formatOf(Operation *op, Mode mode, const Recipe &recipe, const Ties &ties,
                      const TargetRules &target) {
  constexpr int64_t kUsualBlock = 32;
  if (!hasFourBits(mode) || (mode == Mode::DynamicInt4 && ties.isHead(op)))
    return {.isPerTensor =
                mode != Mode::WeightInt8 && isDense(op) && target.perTensorDense.has(DType::F32)};
  const Layer layer(op);
  const Value weights = weightsOf(op);
  const int64_t rows = layer ? layer.channels() : dimOf(weights, 0);
  const int64_t width = elementsOf(weights) / rows;
  const bool needsIntegerKernel = mode == Mode::DynamicInt4 || target.isDelegated;
  const bool isMatrix = needsIntegerKernel && hasPatches(op);
  // Rows of 4-bit numbers are moved and multiplied in whole bytes.
  if (layer ? needsIntegerKernel && (width % 2 != 0 || !(isDense(op) || isMatrix)) : width % 2 != 0)
    return {};
  const int64_t block =
      recipe.blockSize == 0 && mode == Mode::DynamicInt4 ? kUsualBlock : recipe.blockSize;
  const bool inBlocks = block > 0 && width % block == 0 && width > block && rows > 1 &&
                        (layer ? isDense(op) || isMatrix : rankOf(weights) == 2);
  return {.bits = 4, .blockSize = inBlocks ? block : 0, .isMatrix = isMatrix};
}

Values buildWithSmallWeights(QuantizedBuilder &builder, Operation *op, Mode mode,
                             const Recipe &recipe) {
  if (mode == Mode::Fp16)
    return inHalves(builder, op, storedOperandOf(op, mode));
  const WeightFormat format = formatOf(op, mode, recipe, builder.weights.ties, builder.target);
  if (auto gather = dyn_cast<GatherOp>(op))
    return lookUp(builder, gather, format);
  return multiply(builder, Layer(op), mode, format);
}

} // namespace lathe::quant
