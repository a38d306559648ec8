#pragma once

#include "Data/Samples.h"
#include "Quantize/Numerics/Closeness.h"
#include "Quantize/Outputs.h"

namespace lathe::quant {

struct OutputQuality {
  std::string signature;
  std::string name;
  OutputKind kind;
  Closeness closeness;
  Trust trust = Trust::Full;
  /// Where this signature's samples begin among the evaluator's.
  size_t firstSample = 0;
  /// For a detector's boxes: those that have a twin, and all.
  int64_t matchedBoxes = 0, boxes = 0;
  /// Whether it is a figure about the boxes, such as their count, which their matching speaks for.
  bool followsBoxes = false;

  [[nodiscard]] std::optional<double> matchedShare() const;
  /// Places among the evaluator's samples, with their SQNR, worst first.
  [[nodiscard]] std::vector<std::pair<size_t, double>> worstSamples(size_t most) const;
};

/// In percent.
struct Accuracy {
  double quantized = 0, source = 0;
  /// What guessing would reach, or only just pass by luck.
  double chance = 0;

  [[nodiscard]] bool isNearChance() const { return source <= chance; }
};

struct Quality {
  int64_t samples = 0;
  std::vector<OutputQuality> outputs;
  /// If the samples have labels.
  std::optional<Accuracy> accuracy;
};

/// Holds quantized modules against a float one, a sample at a time.
class Evaluator {
public:
  /// The samples of a signature stand together.
  Evaluator(ModuleOp reference, Samples samples)
      : samples(std::move(samples)), reference(reference) {}

  /// A evaluator for many measurements on those samples. It keeps their float outputs if they are
  /// small.
  [[nodiscard]] Evaluator only(std::vector<size_t> places) const;
  /// The same on about `count` samples that are evenly spread, and on those in `also`.
  [[nodiscard]] Evaluator spread(size_t count, std::vector<size_t> also = {}) const;
  /// Up to `count` such evaluators, each on a run of each signature's samples.
  [[nodiscard]] std::vector<Evaluator> folds(size_t count) const;

  [[nodiscard]] Quality measure(ModuleOp quantized) const;

  const Samples samples;

private:
  ModuleOp reference;
  /// How many more bytes it may keep.
  mutable int64_t room = 0;
  mutable std::vector<Tensors> kept;
};

/// Float inputs as a function with quantized ones takes them.
Tensors inputsFor(FuncOp function, Tensors inputs);
/// As float32, if `type` is quantized.
Tensor asReals(const Tensor &tensor, Type type);

} // namespace lathe::quant
