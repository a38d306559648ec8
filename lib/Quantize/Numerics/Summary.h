// What calibration keeps of a tensor's values. Summaries of parts of the data add up to that of
// the whole.
#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Tensor.h"

#include <map>

namespace lathe::quant {

/// A value this large is a filler, such as the score of a box that was dropped. No range holds it.
constexpr float kEndless = 1e9;

/// Along a tensor's last axis.
struct Channels {
  double rows = 0;
  std::vector<float> lows, highs;
  std::vector<double> sums, squares;

  [[nodiscard]] size_t size() const { return lows.size(); }
  [[nodiscard]] double mean(size_t i) const { return sums[i] / rows; }
  [[nodiscard]] double variance(size_t i) const;
  void merge(const Channels &other);
};

struct Summary {
  int64_t samples = 0;
  float low = kInfinity;
  float high = -kInfinity;
  /// The smallest of the samples' peaks.
  float leastPeak = kInfinity;
  /// How many values begin with each sign, exponent and five bits of fraction. So the bins are 3%
  /// wide at most, and need no range in advance.
  std::map<int32_t, double> bins;
  /// These two only for the input of a layer with weights.
  Channels channels;
  Shape shape;

  [[nodiscard]] bool empty() const { return low > high; }
  [[nodiscard]] float peak() const { return empty() ? 0 : std::max(-low, high); }
  /// Takes float32. NaN counts as 0, and an infinity as kEndless.
  void add(const Tensor &values, bool byChannel);
  void merge(const Summary &other);
};

constexpr int32_t kBinCount = 1 << 14;
float centreOfBin(int32_t bin);

/// Summaries by the binary exponent of each sample's peak, so that outliers can be told after
/// any merge.
struct Spread {
  std::map<int, Summary> byExponent;

  void add(const Summary &summary);
  void addSample(Summary sample);
  void merge(const Spread &other);
  [[nodiscard]] Summary all() const;
  /// The peak of all samples but a few whose own are far above it.
  [[nodiscard]] float usualPeak() const;
};

} // namespace lathe::quant
