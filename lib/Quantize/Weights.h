#pragma once

#include "Dialect/NN/Analysis/Layer.h"
#include "Kernels/Quantized.h"
#include "Quantize/CalibrationResult.h"
#include "Quantize/Recipe.h"
#include "Quantize/Ties.h"

namespace lathe::quant {

struct WeightFormat {
  int bits = 8;
  /// How many weights of a row share a scale; 0 for all.
  int64_t blockSize = 0;
  /// If the bias will be int32: the scale of the layer's input.
  float inputScale = 0;
  /// Whether a convolution's weights are wanted as a dense layer's.
  bool isMatrix = false;
  /// Whether all rows share one scale.
  bool isPerTensor = false;

  auto operator<=>(const WeightFormat &) const = default;
};

struct RoundedWeights {
  kernels::Quantization quantization;
  /// Null if they are simply rounded to nearest, which can wait until they are written.
  mlir::ElementsAttr levels;
  /// For each output, what the rounding takes away on average. May be no tensor.
  Tensor shortfall;
};

/// Rounds the weights of a prepared module, and remembers the results.
class Weights {
public:
  Weights(ModuleOp module, const CalibrationResult &calibration, Methods methods);

  /// For a weighted layer or a lookup. Nothing if a weight is not finite.
  const std::optional<RoundedWeights> &round(Operation *op, WeightFormat format);

  const Ties ties;

private:
  std::optional<RoundedWeights> roundAnew(Operation *op, WeightFormat format);
  Tensor shortfallOf(const nn::Layer &layer, const Tensor &errors) const;

  const CalibrationResult &calibration;
  Methods methods;
  bool areTrained;
  std::map<std::pair<Operation *, WeightFormat>, std::optional<RoundedWeights>> byOp;
  /// Layers with equal weights get equal levels, which the file then holds once.
  std::map<std::pair<uint64_t, uint64_t>, mlir::ElementsAttr> byContent;
};

/// A layer's weights with a row for each output.
Tensor matrixOf(const nn::Layer &layer, const Tensor &weights);

/// The weights as a quantized constant. `floats` is their float constant, in the module being
/// built.
Value materialize(nn::Builder &b, const RoundedWeights &weights, Value floats);
/// The layer's bias with the shortfall added; no tensor if it has neither.
Tensor correctedBias(const nn::Layer &layer, const RoundedWeights &weights);

} // namespace lathe::quant
