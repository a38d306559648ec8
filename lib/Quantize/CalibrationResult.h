#pragma once

#include "Quantize/Calibrate.h"

namespace lathe::quant {

/// What is known of the tensors of a prepared module. It may be nothing.
struct CalibrationResult {
  llvm::DenseMap<Value, Summary> summaries;
  /// The tensors that are far larger in a few samples than in the rest.
  llvm::DenseSet<Value> withOutliers;
  /// Of the samples that were run here, as opposed to those behind stored statistics.
  llvm::DenseMap<Value, Extremes> extremes;
  LayerMoments moments;

  /// Throws if it needs every tensor, and `statistics` lacks one.
  void adopt(ModuleOp module, const Statistics &statistics, bool needsEveryTensor);
  /// Null unless the tensor was seen to hold values.
  [[nodiscard]] const Summary *find(Value value) const;
};

} // namespace lathe::quant
