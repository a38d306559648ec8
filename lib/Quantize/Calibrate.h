#pragma once

#include "Data/Samples.h"
#include "Quantize/Numerics/Rounding.h"
#include "Quantize/Statistics.h"

namespace lathe::quant {

/// By layer.
using LayerMoments = std::map<Operation *, Moments>;

/// The samples in which a tensor was lowest and highest.
struct Extremes {
  size_t lowest = 0, highest = 0;
  Interval range{kInfinity, -kInfinity};
};

struct CalibrationOptions {
  /// Whether to observe every tensor, and not only the inputs of layers with weights.
  bool everyTensor = true;
  /// If given, receives the moments of those inputs.
  LayerMoments *moments = nullptr;
  std::function<void(StringRef)> progress;
  llvm::DenseMap<Value, Extremes> *extremes = nullptr;
  bool wantsFineMoments = false;
};

/// Runs a prepared module on the samples, in order, and warns of outliers.
Statistics calibrate(ModuleOp module, const Samples &samples, const CalibrationOptions &options);

} // namespace lathe::quant
