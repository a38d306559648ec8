#pragma once

#include "Tensor/Tensor.h"

#include <optional>

namespace lathe::quant {

/// How close tensors are to their references, over any number of pairs.
class Closeness {
public:
  /// Elements that one has and the other lacks count as wholly wrong.
  void add(const Tensor &got, const Tensor &reference);

  /// In dB, for floats; at most kPerfect.
  [[nodiscard]] std::optional<double> sqnr() const;
  [[nodiscard]] double noiseShare() const;
  /// For floats, the share of rows whose largest element is in the same place, if rows have
  /// several. For all else, the share of equal elements.
  [[nodiscard]] std::optional<double> agreement() const;
  /// Why the tensors look ruined; empty if they do not.
  [[nodiscard]] std::string collapse() const;

  static constexpr double kPerfect = 200;

private:
  struct Sums {
    double count = 0, sum = 0, signal = 0, noise = 0, peak = 0;
  };

  bool holdsFloats = false;
  Sums all;
  /// By place on the last axis, while that is short and always the same.
  std::vector<Sums> columns;
  double rows = 0, agreeing = 0;
};

/// How many rows of `scores` have their largest element where `labels` says. A single score
/// for a row stands for class 1 if it is over `threshold`. Nothing if the two do not go together.
std::optional<int64_t> countCorrect(const Tensor &scores, const Tensor &labels, double threshold);

} // namespace lathe::quant
