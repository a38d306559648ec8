#pragma once

#include "Quantize/Calibrate.h"

namespace lathe::quant {

/// What is known of the tensors of a prepared module. It may be nothing.
struct Knowledge {
  /// Without freak samples.
  llvm::DenseMap<Value, Summary> typical;
  /// The range for 16 bits, which have room for all but the wildest samples.
  llvm::DenseMap<Value, Interval> wide;
  LayerMoments moments;

  /// Throws if it needs every tensor, and `statistics` lacks one.
  void adopt(ModuleOp module, const Statistics &statistics, bool needsEveryTensor);
  /// Null unless the tensor was seen to hold values.
  [[nodiscard]] const Summary *find(Value value) const;
};

} // namespace lathe::quant
