// What a quantized model must reach: the user's budget, or else a floor.
#pragma once

#include "Quantize/Quality.h"

namespace lathe::quant {

struct Budget {
  std::optional<double> minSqnr, minCosine;
  /// From 0 to 1.
  std::optional<double> minTop1;
  std::optional<double> maxKl;
  /// In points of percent.
  std::optional<double> maxAccuracyDrop;
  bool boundsParts = true;

  explicit operator bool() const {
    return minSqnr || minCosine || minTop1 || maxKl || maxAccuracyDrop;
  }
  /// False if it takes any model, as --min-sqnr 0 does.
  [[nodiscard]] bool binds() const;
  /// On a few samples, an accuracy and the figures of single rows are mostly chance.
  [[nodiscard]] Budget forFewSamples() const {
    return {minSqnr, minCosine, minTop1, maxKl, std::nullopt, false};
  }
  /// How `quality` misses it; empty if it is met.
  [[nodiscard]] std::string missedBy(const Quality &quality) const;
};

/// In dB. Without a budget, what is under it is repaired.
constexpr double kFloor = 20;

/// Why the output is of no use, as in "its SQNR is only 2 dB"; empty if it may be.
std::string ruinOf(const OutputQuality &output);
/// Whether its figures may stop a conversion.
bool isJudged(const OutputQuality &output);
/// Whether it is judged, and ruined or under the floor.
bool needsRepair(const OutputQuality &output);

/// "the output 'y'", or "row 4 of axis 1 of the output 'y'".
std::string describe(const OutputQuality &output, const Part &part);
/// The warning or the error for labels that the float model does not bear out.
std::string describeChance(const Accuracy &accuracy);

} // namespace lathe::quant
