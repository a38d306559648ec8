#include "Quantize/WeightOps.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Reduce.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"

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
Values lookUp(QuantizedBuilder &d, GatherOp op, int bits) {
  const Value table = op.getInput();
  const int64_t rows = dimOf(table, 0);
  if (resolveAxis(op.getAxis(), rankOf(table)) != 0 || elementsOf(table) / rows < 8)
    return {};
  // LiteRT moves 4-bit rows in whole bytes.
  const auto &weights = d.weights.round(op, {elementsOf(table) / rows % 2 == 0 ? bits : 8});
  if (!weights)
    return {};
  const Quantization &q = weights->quantization;
  const Value scales =
      d.b.constant(Tensor::ofDoubles(DType::F32, q.grid, llvm::to_vector_of<double>(q.scales)));
  const Quantization whole{q.storage, q.low, q.high, {}, {1}, {0}};
  const Value indices = d.made(op.getIndices());
  const Values levels =
      d.quantized(op, {d.convert(d.b.div(d.made(table), scales), whole), indices}, whole);
  if (!d.isLegal(levels[0]))
    return {};
  return d.b.mul(dequantize(d.b, levels[0]), d.b.remake(op, {scales, indices})[0]);
}

/// Whether LiteRT has a fast kernel that rounds the op's float input as it runs.
bool hasHybridKernel(Operation *op) {
  return isDense(op) ||
         (isa<ConvOp>(op) && dimOf(op->getOperand(0), -1) == dimOf(op->getOperand(1), -1));
}

Values multiply(QuantizedBuilder &d, const Layer &layer, Mode mode, int64_t blockSize) {
  Operation *op = layer.operation();
  const bool isNarrow = mode == Mode::WeightInt4;
  const int64_t width = dimOf(layer.weights(), -1);
  const bool inBlocks = isNarrow && blockSize > 0 && isDense(op) && width % blockSize == 0 &&
                        width > blockSize && layer.channels() > 1;
  const auto &weights = d.weights.round(op, {isNarrow ? 4 : 8, inBlocks ? blockSize : 0});
  if (!weights)
    return {};
  const bool isHybrid = inBlocks || (mode == Mode::Dynamic && hasHybridKernel(op));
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

Values buildWithSmallWeights(QuantizedBuilder &builder, Operation *op, Mode mode,
                             const Recipe &recipe) {
  if (mode == Mode::Fp16)
    return inHalves(builder, op, storedOperandOf(op, mode));
  if (auto gather = dyn_cast<GatherOp>(op))
    return lookUp(builder, gather, mode == Mode::WeightInt4 ? 4 : 8);
  return multiply(builder, Layer(op), mode, recipe.blockSize);
}

} // namespace lathe::quant
