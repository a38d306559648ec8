#include "Quantize/Equalize.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Module.h"
#include "Quantize/Graph.h"
#include "Quantize/Numerics/Gains.h"
#include "Quantize/Numerics/Range.h"
#include "Quantize/Weights.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// A constant operand that runs over the channels along `axis`.
struct Parameter {
  mlir::OpOperand *operand;
  int64_t axis;
};

bool isChannelVector(Value value, int64_t channels) {
  return isConstant(value) && rankOf(value) > 0 && dimOf(value, -1) == channels &&
         elementsOf(value) == channels;
}

/// The constants that scale x's channels; none if there are no such. `between` receives the
/// product in x = product + offset.
SmallVector<Parameter> parametersOf(Value x, int64_t channels, Value &between) {
  Operation *op = x.getDefiningOp();
  if (!op || (activationOf(op) != Activation::None && activationOf(op) != Activation::Relu))
    return {};
  SmallVector<Parameter> found;
  if (const Layer layer = weightedLayer(op)) {
    if (!layer.weights().hasOneUse())
      return {};
    found.push_back({&op->getOpOperand(1), layer.channelAxis()});
    if (layer.bias())
      found.push_back({&op->getOpOperands().back(), 0});
    return found;
  }
  if (BinaryOp sum = matchBinary(x, Binary::Add);
      sum && isChannelVector(sum.getRhs(), channels) && sum.getLhs().hasOneUse()) {
    found.push_back({&sum.getRhsMutable(), -1});
    between = x = sum.getLhs();
  }
  BinaryOp product = matchBinary(x, Binary::Mul);
  if (!product || !isChannelVector(product.getRhs(), channels))
    return {};
  found.push_back({&product.getRhsMutable(), -1});
  return found;
}

bool takesChannels(mlir::OpOperand &use, int64_t channels,
                   function_ref<bool(Operation *)> takesIntegers) {
  Operation *op = use.getOwner();
  const Layer layer = weightedLayer(op);
  return layer && use.getOperandNumber() == 0 && layer.weights().hasOneUse() &&
         (isDense(op) || !isa<MatmulOp>(op)) && dimOf(layer.weights(), -1) == channels &&
         takesIntegers(op);
}

void scale(const Parameter &parameter, ArrayRef<float> factors) {
  const Value constant = parameter.operand->get();
  mlir::OpBuilder ops(parameter.operand->getOwner());
  Builder b(ops, parameter.operand->getOwner()->getLoc());
  Shape shape(rankOf(constant), 1);
  shape[resolveAxis(parameter.axis, rankOf(constant))] = std::ssize(factors);
  parameter.operand->set(
      b.mul(constant,
            b.constant(Tensor::ofDoubles(DType::F32, shape, llvm::to_vector_of<double>(factors)))));
}

std::vector<float> gainsFor(Value x, ArrayRef<Taker> takers, bool isDensePerTensor,
                            const CalibrationResult &calibration) {
  const Summary &summary = *calibration.find(x);
  const Layer maker = weightedLayer(x.getDefiningOp());
  if (!isDensePerTensor || !maker || !isDense(maker.operation()))
    return bestGains(summary, takers);
  const Tensor matrix = matrixOf(maker, constantValue(maker.weights()));
  const Summary *inputs = calibration.find(maker.input());
  return inputs && std::ssize(inputs->channels) == matrix.dim(1) &&
                 llvm::all_of(x.getUsers(), isDense)
             ? balancingGains(inputs->channels, matrix, summary, takers)
             : std::vector<float>();
}

void equalizeAt(Value x, function_ref<bool(Operation *)> takesIntegers, bool isDensePerTensor,
                CalibrationResult &calibration) {
  const Summary *summary = calibration.find(x);
  const auto channels = static_cast<int64_t>(summary ? summary->channels.size() : 0);
  if (channels < 2 || !canAmplify(x, channels) ||
      !llvm::all_of(
          x.getUses(), [&](auto &use) { return takesChannels(use, channels, takesIntegers); }))
    return;
  std::vector<Taker> takers;
  for (Operation *user : x.getUsers())
    takers.push_back(
        {matrixOf(Layer(user), constantValue(user->getOperand(1))), isa<DepthwiseConvOp>(user)});
  const std::vector<float> gains = gainsFor(x, takers, isDensePerTensor, calibration);
  if (gains.empty())
    return;

  const auto inverses = llvm::map_to_vector(gains, [](float gain) { return 1 / gain; });
  for (Operation *user : x.getUsers()) {
    scale({&user->getOpOperand(1), -1}, inverses);
    if (const auto moments = calibration.moments.find(user);
        moments != calibration.moments.end() && !isa<DepthwiseConvOp>(user))
      moments->second.rescale(gains);
  }
  amplify(x, gains, calibration);
}

} // namespace

bool canAmplify(Value x, int64_t channels) {
  Value between;
  return !parametersOf(x, channels, between).empty();
}

void amplify(Value x, ArrayRef<float> gains, CalibrationResult &calibration) {
  Value between;
  const SmallVector<Parameter> makers = parametersOf(x, std::ssize(gains), between);
  for (const Parameter &maker : makers)
    scale(maker, gains);
  if (!calibration.find(x))
    return;
  const Summary after = amplified(*calibration.find(x), gains);
  if (between) {
    Summary product{after.samples};
    for (auto [low, high, offset] :
         llvm::zip(after.channels.lows, after.channels.highs,
                   constantValue(makers[0].operand->get()).toDoubles())) {
      product.low = std::min<float>(product.low, low - offset);
      product.high = std::max<float>(product.high, high - offset);
    }
    calibration.summaries[between] = product;
  }
  calibration.summaries[x] = after;
}

void equalize(ModuleOp module, function_ref<bool(Operation *)> takesIntegers, bool isDensePerTensor,
              CalibrationResult &calibration) {
  // Signatures often share weights, which would then be stored once for each.
  if (signaturesOf(module).size() != 1)
    return;
  for (const auto &[value, key] : keysOf(module))
    equalizeAt(value, takesIntegers, isDensePerTensor, calibration);
}

} // namespace lathe::quant
