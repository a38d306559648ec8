#pragma once

#include "Import/Language/Settings.h"

namespace lathe::lm {

/// A rotary embedding.
struct Rotary {
  /// The angle by which each pair turns from one position to the next.
  std::vector<double> frequencies;
  /// Multiplies the sines and cosines.
  double gain = 1;
  /// Past this many tokens, the source changes its frequencies.
  int64_t mostTokens = INT64_MAX;
};

/// `parameters` is a config's rope_parameters or rope_scaling, and `theta` the base if it has none.
Rotary rotaryOf(Settings parameters, Settings &config, double theta, int64_t headSize,
                int64_t mostTokens);

} // namespace lathe::lm
