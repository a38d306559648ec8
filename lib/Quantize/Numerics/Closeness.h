#pragma once

#include "Quantize/Numerics/Rows.h"
#include "Tensor/Tensor.h"

#include <optional>

namespace lathe::quant {

/// How close an output is to its reference, over any number of samples. It keeps two numbers of
/// each sample. A vector is what lies along the last axis.
class Closeness {
public:
  struct Traits {
    /// Whether its vectors may be logits, whose common offset carries nothing.
    bool mayBeLogits = false;
    /// Whether integers count as right wherever in their vector they stand.
    bool isUnordered = false;
  };

  Closeness() = default;
  explicit Closeness(Traits traits) : traits(traits) {}

  /// Elements that one has and the other lacks count as wholly wrong.
  void add(const Tensor &got, const Tensor &reference);

  /// In dB, for floats. For class scores, the lower of that with and without their common offset.
  [[nodiscard]] std::optional<double> sqnr() const;
  [[nodiscard]] double sqnrWithOffset() const { return all.decibels(); }
  [[nodiscard]] double noiseShare() const;
  /// The error against how much the values differ from their mean, in dB.
  [[nodiscard]] double sqnrOfVariation() const;
  /// The whole, or a row or the ordinary samples if they are worse.
  [[nodiscard]] Part weakest() const;
  [[nodiscard]] ArrayRef<Energy> bySample() const { return samples; }

  /// The mean over float vectors of several elements.
  [[nodiscard]] std::optional<double> cosine() const;
  /// For such vectors, the share whose largest element is in the same place. For all but floats,
  /// the share of equal elements.
  [[nodiscard]] std::optional<double> agreement() const;
  /// The mean KL divergence from the reference in nats, after a softmax unless the vectors are
  /// probabilities.
  [[nodiscard]] std::optional<double> divergence() const;

  [[nodiscard]] bool holdsProbabilities() const { return holdsVectors() && sumsToOne; }
  [[nodiscard]] bool holdsClassScores() const {
    return holdsVectors() && (sumsToOne || traits.mayBeLogits);
  }

private:
  [[nodiscard]] bool holdsVectors() const { return holdsFloats && vectors > 0; }
  [[nodiscard]] std::optional<Part> ordinarySamples() const;
  void addExact(const Tensor &got, const Tensor &reference);
  void addVector(ArrayRef<double> got, ArrayRef<double> reference, Energy &centredPart);

  Traits traits;
  bool holdsFloats = false;
  bool sumsToOne = true;
  Energy all, centred;
  double count = 0, sum = 0, low = 0, high = 0;
  double vectors = 0, agreeing = 0, cosines = 0, divergences = 0;
  Rows rows;
  std::vector<Energy> samples;
};

/// How many rows of `scores` have their largest element where `labels` says. A single score
/// for a row stands for class 1 if it is over `threshold`. Nothing if the two do not go together.
std::optional<int64_t> countCorrect(const Tensor &scores, const Tensor &labels, double threshold);

} // namespace lathe::quant
