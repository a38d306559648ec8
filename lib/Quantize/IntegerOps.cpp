#include "Quantize/IntegerOps.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Expansions.h"
#include "Quantize/Graph.h"
#include "Quantize/Recurrence.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Whether it has weights per channel and a wide bias.
bool isProduct(Operation *op) { return weightedLayer(op) && (isDense(op) || !isa<MatmulOp>(op)); }

float scaleOf(Value value) { return quantizationOf(value.getType()).scale(); }

/// Kernels overflow, or refuse, if the result's scale is too fine for the operands'.
Quantization noFinerThan(Quantization result, float least) {
  result.scales[0] = std::max(result.scales[0], least);
  return result;
}

float leastScaleOf(Operation *op, ValueRange operands, DType storage) {
  const bool isWide = storage == DType::I16;
  auto binary = dyn_cast<BinaryOp>(op);
  if (isa<MatmulOp>(op) || (binary && binary.getKind() == Binary::Mul))
    return scaleOf(operands[0]) * scaleOf(operands[1]) / (isWide && binary ? 1.0F : 64);
  float largest = 0;
  for (const Value operand : operands)
    largest = std::max(largest, isQuantized(operand) ? scaleOf(operand) : 0);
  if (binary && binary.getKind() == Binary::SquaredDifference)
    return largest * largest / 64;
  if (binary && binary.getKind() != Binary::Div)
    return largest / 128;
  return isa<ReduceOp>(op) || matchUnary(op->getResult(0), Unary::HardSwish) ? largest / 128 : 0;
}

Values buildProduct(QuantizedBuilder &d, const Layer &layer, DType storage) {
  Operation *op = layer.operation();
  const Value input = d.asIntegers(layer.input(), storage);
  const std::optional<Quantization> result = d.ranges.of(op->getResult(0), storage);
  if (!input || !result)
    return {};
  const bool isWide = storage == DType::I16;
  const auto &weights =
      d.weights.round(op, {.inputScale = isWide ? 0 : scaleOf(input),
                           .isPerTensor = isDense(op) && d.target.perTensorDense.has(storage)});
  if (!weights)
    return {};
  Values operands{input, materialize(d.b, *weights, d.made(layer.weights()))};
  if (isa<TransposeConvOp>(op))
    operands.push_back(d.made(op->getOperand(2)));

  const std::vector<float> &scales = weights->quantization.scales;
  Quantization sums{isWide ? DType::I64 : DType::I32, isWide ? INT64_MIN : INT32_MIN,
                    isWide ? INT64_MAX : INT32_MAX, Shape{std::ssize(scales)}};
  for (const float scale : scales)
    sums.scales.push_back(scale * scaleOf(input));
  sums.zeroPoints.assign(scales.size(), 0);
  Tensor bias = correctedBias(layer, *weights);
  if (!bias && !isa<MatmulOp>(op))
    bias = Tensor::zeros(DType::F32, layer.channels());
  if (bias)
    operands.push_back(d.b.constant(toAttribute(quantizedType(op->getContext(), sums, bias.shape()),
                                                kernels::quantize(bias, sums))));
  return d.quantized(op, operands, noFinerThan(*result, *llvm::max_element(sums.scales) / 64));
}

/// An embedding table has 8 bits whatever the activations have.
DType storageOfConstant(Operation *op, DType storage) {
  constexpr int64_t kLargeTable = 1 << 16;
  return isLookup(op) && elementsOf(op->getOperand(0)) > kLargeTable ? DType::I8 : storage;
}

Values buildSharingScale(QuantizedBuilder &d, Operation *op, DType storage) {
  Values data;
  for (mlir::OpOperand &operand : op->getOpOperands())
    if (isFloat32(operand.get()) && !isOption(operand))
      data.push_back(operand.get());
  std::optional<Quantization> shared;
  if (data.size() > 1 || uniformValue(data[0]))
    shared = d.ranges.of(op->getResult(0), storage);
  // Without calibration, operands that were trained to one range still tell it.
  if (!shared) {
    const Value first = d.asIntegers(data[0], storageOfConstant(op, storage));
    if (!first || llvm::any_of(llvm::drop_begin(data), [&](Value other) {
          return !isQuantized(d.made(other)) ||
                 quantizationOf(d.made(other).getType()) != quantizationOf(first.getType());
        }))
      return {};
    shared = quantizationOf(first.getType());
  }
  Values operands;
  for (mlir::OpOperand &operand : op->getOpOperands())
    operands.push_back(isFloat32(operand.get()) && !isOption(operand) ? d.as(operand.get(), *shared)
                                                                      : d.made(operand.get()));
  return d.quantized(op, operands, shared);
}

/// Such as the epsilon of a norm, which is far below one step.
bool addsNothing(Operation *op, Value input) {
  BinaryOp sum = matchBinary(op->getResult(0), Binary::Add);
  const std::optional<double> addend = sum ? scalarValue(sum.getRhs()) : std::nullopt;
  return addend && std::abs(*addend) < scaleOf(input) / 16 &&
         broadcastsInto(sum.getRhs(), sum.getLhs());
}

/// Integer comparisons round both sides to 256ths, and fail on a scale of 1 or more.
bool comparesBadly(Operation *op, ValueRange operands) {
  auto test = dyn_cast<BinaryOp>(op);
  if (!test || !isComparison(test.getKind()))
    return false;
  const float coarser = std::max(scaleOf(operands[0]), scaleOf(operands[1]));
  return coarser < 1.0F / 256 || coarser >= 1;
}

/// The reference kernels of these are wrong on very coarse steps, such as 0 for the logistic of 0.
/// Both are flat long before a finer scale ends.
Value refinedForSigmoid(QuantizedBuilder &d, Operation *op, Value input) {
  const Value y = op->getResult(0);
  if ((!matchUnary(y, Unary::Logistic) && !matchUnary(y, Unary::Tanh)) || scaleOf(input) <= 2)
    return input;
  Quantization finer = quantizationOf(input.getType());
  finer.scales = {0.25F};
  finer.zeroPoints = {0};
  return d.convert(input, finer);
}

Values buildRescaling(QuantizedBuilder &d, Operation *op, DType storage) {
  Values operands;
  for (mlir::OpOperand &operand : op->getOpOperands())
    operands.push_back(isFloat32(operand.get()) && !isOption(operand)
                           ? d.asIntegers(operand.get(), storage)
                           : d.made(operand.get()));
  if (llvm::is_contained(operands, Value()) || comparesBadly(op, operands))
    return {};
  if (!isFloat32(op->getResult(0)))
    return d.quantized(op, operands, std::nullopt);
  if (addsNothing(op, operands[0]))
    return operands[0];
  operands[0] = refinedForSigmoid(d, op, operands[0]);
  if (const std::optional<Quantization> fixed = fixedResultOf(op, storage, d.target))
    return d.quantized(op, operands, fixed);
  const std::optional<Quantization> result = d.ranges.of(op->getResult(0), storage);
  return result
             ? d.quantized(op, operands, noFinerThan(*result, leastScaleOf(op, operands, storage)))
             : Values();
}

/// The op in integers, with ranges that mean nothing, for the target to judge.
Operation *sketch(Operation *op, DType storage, mlir::Block &block) {
  const Layer layer(op);
  mlir::OpBuilder ops(op->getContext());
  ops.setInsertionPointToEnd(&block);
  Builder b(ops, op->getLoc());
  const Type any = quantizedType(op->getContext(), spanning({-1, 1}, storage), {});
  Values operands(op->getOperands());
  for (auto [operand, use] : llvm::zip(operands, op->getOpOperands()))
    if (isFloat32(operand) && !isOption(use)) {
      operand = quantize(b, operand, any);
      setPending(operand.getDefiningOp(), isConstant(use.get()));
    }
  if (layer && !layer.bias() && !isa<MatmulOp>(op))
    operands.push_back(quantize(b, b.fill(b.ints(layer.channels()), DType::F32, 0), any));
  const auto types = llvm::map_to_vector(
      op->getResults(), [&](Value result) { return isFloat32(result) ? any : result.getType(); });
  return makeQuantized(b, op, operands, types)[0].getDefiningOp();
}

} // namespace

bool hasIntegerForm(Operation *op, DType storage, const TargetRules &target) {
  if (hasExpansion(op, storage) || isLstm(op))
    return true;
  const Layer layer(op);
  const bool isBareProduct =
      isa<MatmulOp>(op) && !layer.bias() && layer.activation() == Activation::None;
  if (!isa<Computation>(op) || isQuantizedFamily(op) ||
      llvm::none_of(op->getOperands(), isFloat32) || (layer && !isProduct(op) && !isBareProduct))
    return false;
  mlir::Block block;
  return target.checkLegal(sketch(op, storage, block)).kind == Legality::Kind::Legal;
}

bool leavesDelegate(Operation *op, const TargetRules &target) {
  mlir::Block block;
  return !hasExpansion(op, DType::I8) && !isLstm(op) && target.isDelegated(op) &&
         !target.isDelegated(sketch(op, DType::I8, block));
}

Values buildInIntegers(QuantizedBuilder &builder, Operation *op, DType storage) {
  if (hasExpansion(op, storage))
    return expand(builder, op, storage);
  if (isLstm(op))
    return buildIntegerLstm(builder, op, storage);
  if (isProduct(op))
    return buildProduct(builder, Layer(op), storage);
  return sharesScale(op) ? buildSharingScale(builder, op, storage)
                         : buildRescaling(builder, op, storage);
}

} // namespace lathe::quant
