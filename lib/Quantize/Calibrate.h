#pragma once

#include "Quantize/Numerics/Rounding.h"
#include "Quantize/Samples.h"
#include "Quantize/Statistics.h"

namespace lathe::quant {

/// By layer.
using LayerMoments = std::map<Operation *, Moments>;

struct CalibrationOptions {
  /// Whether to observe every tensor, and not only the inputs of layers with weights.
  bool everyTensor = true;
  /// If given, receives the moments of those inputs.
  LayerMoments *moments = nullptr;
  std::function<void(StringRef)> progress;
};

/// Runs a prepared module on the samples, in order, and warns of those that are freaks.
Statistics calibrate(ModuleOp module, const Samples &samples, const CalibrationOptions &options);

/// How many times larger than all others a freak sample's peak is, if 8 bits are to hold the rest.
constexpr float kFreakGap = 2.5;

} // namespace lathe::quant
