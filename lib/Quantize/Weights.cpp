#include "Quantize/Weights.h"

#include "Dialect/NN/IR/Quantization.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Reduce.h"
#include "Quantize/Graph.h"
#include "Quantize/Prepare.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/xxhash.h"

namespace lathe::quant {
namespace {

using namespace nn;

Tensor rowsAlong(const Tensor &weights, int64_t axis) {
  Shape order = iota(0, weights.rank());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return (axis == 0 ? weights : kernels::transpose(weights, order))
      .reshaped({weights.dim(axis), weights.size() / weights.dim(axis)});
}

template <typename T>
uint64_t hashOf(ArrayRef<T> values) {
  return llvm::xxh3_64bits(
      {reinterpret_cast<const uint8_t *>(values.data()), values.size() * sizeof(T)});
}

/// The file holds the scales of blocks as float16, and XNNPACK cuts those to bfloat16.
void roundToHalves(std::vector<float> &scales) {
  constexpr float kSmallest = 0x1p-24F;
  for (float &scale : scales)
    scale = static_cast<float>(Float16(static_cast<float>(BFloat16(std::max(scale, kSmallest)))));
}

/// A tiny scale would make the bias overflow, and one of 0 is not allowed.
void widen(std::vector<float> &scales, Value bias, float inputScale) {
  const float largest = *llvm::max_element(scales);
  for (float &scale : scales)
    scale = std::max(scale, largest > 0 ? std::max(largest * 0x1p-20F, 1e-20F) : 1);
  if (bias && inputScale > 0)
    for (auto [scale, offset] : llvm::zip(scales, constantValue(bias).toDoubles()))
      scale = std::max<float>(scale, std::abs(offset) / inputScale * 0x1p-29);
}

} // namespace

Weights::Weights(ModuleOp module, const CalibrationResult &calibration, Methods methods)
    : ties(module), calibration(calibration), methods(methods),
      areTrained(hasTrainedWeights(module)) {}

const std::optional<RoundedWeights> &Weights::round(Operation *op, WeightFormat format) {
  // One that saw no data goes by a twin in another signature that did.
  auto sawData = [&](Operation *some) {
    return Layer(some) && calibration.find(some->getOperand(0));
  };
  if (!sawData(op) && format.inputScale == 0)
    for (Operation *twin : llvm::reverse(ties.of(op)))
      if (twin->getName() == op->getName() &&
          twin->getAttrDictionary() == op->getAttrDictionary() &&
          twin->getNumOperands() == op->getNumOperands() && !sawData(op))
        op = twin;
  const auto [entry, isNew] = byOp.try_emplace({op, format});
  if (isNew)
    entry->second = roundAnew(op, format);
  return entry->second;
}

std::optional<RoundedWeights> Weights::roundAnew(Operation *op, WeightFormat format) {
  const Layer layer(op);
  const Tensor stored = constantValue(weightsOf(op));
  const llvm::scope_exit release([&] { releaseConstant(weightsOf(op)); });
  const int64_t axis = layer ? layer.channelAxis() : 0;
  const Tensor matrix = rowsAlong(stored, axis);
  const Tensor &weights = format.isMatrix ? matrix : stored;
  const int64_t length = format.blockSize ? format.blockSize : matrix.dim(1);

  const std::optional<Grid> trained =
      areTrained && !format.blockSize
          ? gridOf(format.isPerTensor ? matrix.reshaped({1, matrix.size()}) : matrix)
          : std::nullopt;
  const bool fitsFourBits = trained && trained->least >= -8 && trained->most <= 7;
  const bool keepsGrid = trained && (format.bits == 8 || fitsFourBits);
  // XNNPACK takes 4-bit rows only in whole bytes.
  const bool isNarrow = format.bits == 4 || (fitsFourBits && isDense(op) && length % 2 == 0);
  // A lookup has none, and must come out as the layer that it is tied to.
  const auto seen = calibration.moments.find(op);
  const Moments *moments =
      seen != calibration.moments.end() && seen->second.rows > 0 && !ties.joinsLookupAndLayer(op)
          ? &seen->second
          : nullptr;
  kernels::Quantization q{DType::I8, isNarrow ? -8 : -127, isNarrow ? 7 : 127};
  q.scales =
      keepsGrid
          ? trained->steps
          : scalesFor(matrix, length, static_cast<int>(q.high), isNarrow && methods.clipRanges,
                      moments && isNarrow ? moments->importance() : std::vector<float>());
  if (format.blockSize)
    roundToHalves(q.scales);
  if (!llvm::all_of(q.scales, [](float scale) { return std::isfinite(scale); }))
    return std::nullopt;
  if (format.isPerTensor)
    q.scales.resize(matrix.dim(0), q.scales[0]);
  if (!format.blockSize)
    widen(q.scales, layer ? layer.bias() : Value(), format.inputScale);
  q.zeroPoints.assign(q.scales.size(), 0);
  q.grid.assign(weights.rank(), 1);
  q.grid[axis] = matrix.dim(0);
  q.grid.back() *= matrix.dim(1) / length;
  std::vector<float> rowScales = q.scales;
  if (format.isPerTensor) {
    q = {q.storage, q.low, q.high, {}, {*llvm::max_element(q.scales)}, {0}};
    llvm::fill(rowScales, q.scale());
  }

  RoundedWeights rounded{q};
  if (!layer || keepsGrid)
    return rounded;
  const bool correctsBias =
      methods.correctBias && calibration.find(layer.input()) && (isDense(op) || !isa<MatmulOp>(op));
  if (moments) {
    const mlir::TensorType type = quantizedType(op->getContext(), q, weights.shape());
    mlir::ElementsAttr &levels =
        byContent[{hashOf(weights.values<float>()), hashOf<float>(q.scales)}];
    if (!levels || levels.getType() != type) {
      const Tensor rows = roundCompensating(matrix, rowScales, static_cast<int>(q.low),
                                            static_cast<int>(q.high), *moments, correctsBias);
      levels = toAttribute(type, axis == 0 ? rows : kernels::transpose(rows, {1, 0}));
    }
    rounded.levels = levels;
  }
  if (correctsBias) {
    const Tensor levels =
        rounded.levels ? fromAttribute(rounded.levels) : kernels::quantize(weights, q);
    rounded.shortfall =
        shortfallOf(layer, kernels::binary(Binary::Sub, weights, kernels::dequantize(levels, q))
                               .reshaped(stored.shape()));
  }
  return rounded;
}

/// Runs the layer with the errors for weights on the mean input, so padding counts as it does.
Tensor Weights::shortfallOf(const Layer &layer, const Tensor &errors) const {
  const Summary &input = *calibration.find(layer.input());
  Operation *op = layer.operation();
  const bool isTransposed = isa<TransposeConvOp>(op);
  if (input.channels.size() == 0 || (!isDense(op) && input.shape.size() != errors.rank()))
    return {};
  Shape shape = isDense(op) ? Shape{1, input.shape.back()} : input.shape;
  shape[0] = 1;
  const auto means = llvm::map_to_vector(llvm::seq(input.channels.size()),
                                         [&](size_t i) { return input.channels.mean(i); });
  Tensors operands{kernels::broadcastTo(Tensor::ofDoubles(DType::F32, shape.back(), means), shape),
                   errors};
  if (isTransposed) {
    Shape size{1};
    for (auto [extent, stride] :
         llvm::zip(Dims(shape).drop_front(), cast<TransposeConvOp>(op).getStrides()))
      size.push_back(extent * stride);
    size.push_back(layer.channels());
    operands.push_back(Tensor::ofInts(DType::I32, std::ssize(size), size));
  }
  if (layer.bias())
    operands.push_back(Tensor::zeros(DType::F32, layer.channels()));
  const mlir::OwningOpRef<Operation *> linear = op->clone();
  (*linear)->setAttr("activation", mlir::StringAttr::get(op->getContext(), "none"));
  if (isTransposed)
    cast<TransposeConvOp>(*linear).setPadding(Padding::Same);
  const Tensor outputs = evaluate(*linear, operands)[0];
  return kernels::reduce(Reduction::Mean, outputs, iota(0, outputs.rank() - 1))
      .reshaped(layer.channels());
}

Tensor matrixOf(const Layer &layer, const Tensor &weights) {
  return rowsAlong(weights, layer.channelAxis());
}

Value materialize(Builder &b, const RoundedWeights &weights, Value floats) {
  if (weights.levels)
    return b.constant(weights.levels);
  const Value levels =
      quantize(b, floats, quantizedType(b.ops.getContext(), weights.quantization, shapeOf(floats)));
  setPending(levels.getDefiningOp(), true);
  return levels;
}

Tensor correctedBias(const Layer &layer, const RoundedWeights &weights) {
  const Tensor bias = layer.bias() ? constantValue(layer.bias()) : Tensor();
  if (bias && weights.shortfall)
    return kernels::binary(Binary::Add, bias, weights.shortfall);
  return bias ? bias : weights.shortfall;
}

} // namespace lathe::quant
