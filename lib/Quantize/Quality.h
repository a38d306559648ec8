#pragma once

#include "NN/IR/Module.h"
#include "Quantize/Numerics/Closeness.h"
#include "Quantize/Samples.h"

namespace lathe::quant {

struct OutputQuality {
  std::string signature;
  std::string name;
  Closeness closeness;
};

struct Quality {
  int64_t samples = 0;
  std::vector<OutputQuality> outputs;
  /// In percent, if the samples have labels.
  std::optional<double> accuracy, floatAccuracy;

  /// That of the worst float output.
  [[nodiscard]] double sqnr() const;
};

/// What the user asks of a lossy model.
struct Budget {
  std::optional<double> minSqnr;
  /// In points of percent.
  std::optional<double> maxAccuracyDrop;

  explicit operator bool() const { return minSqnr || maxAccuracyDrop; }
  /// How `quality` misses it; empty if it is met.
  [[nodiscard]] std::string missedBy(const Quality &quality) const;
};

/// Holds quantized modules against a float one.
class Meter {
public:
  Meter(ModuleOp reference, Samples samples);

  /// On the first `most` samples.
  Quality measure(ModuleOp quantized, size_t most = SIZE_MAX) const;

  const Samples samples;

private:
  void score(Quality &quality, ArrayRef<Tensors> results) const;

  std::vector<Tensors> expected;
  std::vector<Tensor> labels;
};

/// Float inputs as a function with quantized ones takes them.
Tensors inputsFor(FuncOp function, Tensors inputs);
/// As float32, if `type` is quantized.
Tensor asReals(const Tensor &tensor, Type type);

} // namespace lathe::quant
