#include "Quantize/Smooth.h"

#include "Dialect/NN/IR/Module.h"
#include "Kernels/Products.h"
#include "Quantize/Equalize.h"
#include "Quantize/Graph.h"
#include "Quantize/Numerics/Gains.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// An op of its own must gain more than a change to the constants of the op before.
constexpr double kWorthAnOp = 0.7;
constexpr double kWorthFolding = 0.9;

Tensor vectorOf(ArrayRef<float> values) {
  return Tensor::ofDoubles(DType::F32, std::ssize(values), llvm::to_vector_of<double>(values));
}

/// Layers that must change alike, as they share an input or weights.
class Family {
public:
  Family(ArrayRef<Operation *> members, const Ties &ties, CalibrationResult &calibration)
      : ties(ties), calibration(calibration) {
    for (Operation *op : members)
      if (isLookup(op))
        lookups.push_back(op);
      else
        takers[op->getOperand(0)].push_back(op);
  }

  void smooth(HybridFormats formatOf) {
    const Smoothing smoothing = choose(formatOf);
    if (smoothing.centres.empty() && smoothing.gains.empty())
      return;
    for (const auto &[x, layers] : takers) {
      changeInput(x, layers, smoothing);
      for (Operation *op : layers)
        changeLayer(op, smoothing);
    }
    if (!smoothing.gains.empty())
      for (Operation *op : lookups)
        changeLookup(op, smoothing.gains);
  }

private:
  Smoothing choose(HybridFormats formatOf) {
    Channels channels;
    std::vector<Taker> distinct;
    llvm::DenseSet<Operation *> seen;
    bool folds = lookups.empty();
    for (const auto &[x, layers] : takers) {
      if (!llvm::all_of(layers, [&](Operation *op) { return formatOf(op).has_value(); }))
        return {};
      if (const Summary *summary = calibration.find(x))
        channels.merge(summary->channels);
      folds = folds && canFold(x, layers);
    }
    // From few rows, a channel's size is mostly chance.
    constexpr double kFewestRows = 64;
    if (channels.size() < 2 || channels.rows < kFewestRows)
      return {};
    for (const auto &[x, layers] : takers)
      for (Operation *op : layers)
        if (const WeightFormat format = *formatOf(op); seen.insert(ties.of(op)[0]).second)
          distinct.push_back(
              {constantValue(weightsOf(op)), false, format.bits == 4 ? 7 : 127, format.blockSize});
    return bestSmoothing(channels, distinct, folds ? kWorthFolding : kWorthAnOp);
  }

  static bool canFold(Value x, ArrayRef<Operation *> layers) {
    // A layer before may be tied to others, which would not change with it.
    return llvm::range_size(x.getUses()) == layers.size() && x.getDefiningOp<BinaryOp>() &&
           canAmplify(x, dimOf(weightsOf(layers[0]), 1));
  }

  void changeInput(Value x, ArrayRef<Operation *> layers, const Smoothing &smoothing) {
    mlir::OpBuilder ops(x.getContext());
    ops.setInsertionPointAfterValue(x);
    Builder b(ops, layers[0]->getLoc());
    std::optional<Summary> summary;
    if (const Summary *known = calibration.find(x))
      summary = *known;
    std::vector<float> offsets = smoothing.centres;
    Value made = x;
    if (!smoothing.gains.empty()) {
      for (auto [offset, gain] : llvm::zip(offsets, smoothing.gains))
        offset *= gain;
      if (canFold(x, layers))
        amplify(x, smoothing.gains, calibration);
      else
        made = b.mul(x, b.constant(vectorOf(smoothing.gains)));
      if (summary)
        calibration.summaries[made] = *(summary = amplified(*summary, smoothing.gains));
    }
    if (!offsets.empty()) {
      made = b.sub(made, b.constant(vectorOf(offsets)));
      if (summary)
        calibration.summaries[made] = lowered(*summary, offsets);
    }
    for (Operation *op : layers)
      op->setOperand(0, made);
  }

  void changeLayer(Operation *op, const Smoothing &smoothing) {
    const Layer layer(op);
    mlir::IRRewriter rewriter(op);
    Builder b(rewriter, op->getLoc());
    Value bias = layer.bias();
    if (!smoothing.centres.empty()) {
      Tensor &shift = shifts[ties.of(op)[0]];
      if (!shift)
        shift = kernels::matmul(
                    vectorOf(smoothing.centres).reshaped({1, std::ssize(smoothing.centres)}),
                    constantValue(layer.weights()), false, true, {})
                    .reshaped(layer.channels());
      bias = bias ? b.add(bias, b.constant(shift)) : b.constant(shift);
    }
    Value weights = layer.weights();
    if (!smoothing.gains.empty()) {
      weights = b.div(weights, gainsIn(b, smoothing.gains));
      if (const auto moments = calibration.moments.find(op); moments != calibration.moments.end())
        moments->second.rescale(smoothing.gains);
    }
    layer.setParameters(rewriter, weights, bias);
    releaseConstant(weights);
  }

  void changeLookup(Operation *op, ArrayRef<float> gains) {
    mlir::OpBuilder ops(op);
    Builder b(ops, op->getLoc());
    op->setOperand(0, b.div(weightsOf(op), gainsIn(b, gains)));
    ops.setInsertionPointAfter(op);
    const Value rows = op->getResult(0);
    const Value restored = b.mul(rows, gainsIn(b, gains));
    Value(rows).replaceAllUsesExcept(restored, restored.getDefiningOp());
    if (const Summary *summary = calibration.find(rows))
      calibration.summaries[restored] = Summary(*summary);
  }

  /// One attribute for all, so that tied weights are still made in the same way.
  Value gainsIn(Builder &b, ArrayRef<float> gains) {
    if (!storedGains)
      storedGains = toAttribute(
          cast<mlir::ShapedType>(b.type({DType::F32, Shape{std::ssize(gains)}})), vectorOf(gains));
    return b.constant(storedGains);
  }

  const Ties &ties;
  CalibrationResult &calibration;
  llvm::MapVector<Value, SmallVector<Operation *, 3>> takers;
  SmallVector<Operation *> lookups;
  llvm::DenseMap<Operation *, Tensor> shifts;
  mlir::ElementsAttr storedGains;
};

} // namespace

void smooth(ModuleOp module, const Ties &ties, HybridFormats formatOf,
            CalibrationResult &calibration) {
  llvm::EquivalenceClasses<Operation *> families;
  llvm::DenseMap<Value, Operation *> firstTakers;
  module.walk([&](Operation *op) {
    if (!formatOf(op))
      return;
    families.unionSets(firstTakers.try_emplace(op->getOperand(0), op).first->second, op);
    for (Operation *twin : ties.of(op))
      families.unionSets(op, twin);
  });
  for (const auto *entry : families)
    if (entry->isLeader()) {
      const auto members = llvm::to_vector(families.members(*entry));
      if (llvm::all_of(members, [](Operation *op) {
            return !isLookup(op) || resolveAxis(cast<GatherOp>(op).getAxis(), 2) == 0;
          }))
        Family(members, ties, calibration).smooth(formatOf);
    }
}

} // namespace lathe::quant
