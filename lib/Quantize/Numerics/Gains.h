// How much to amplify each channel of an activation before it is rounded.
#pragma once

#include "Quantize/Numerics/Summary.h"

namespace lathe::quant {

/// The weights of a layer that takes the activation, with a row for each output.
struct Taker {
  Tensor matrix;
  /// Whether row i takes only channel i. Otherwise the columns go through the channels in turn.
  bool isDepthwise;
  /// The largest level, and how many weights share a scale; 0 for a row.
  int most = 127;
  int64_t blockSize = 0;
};

/// The gains that give the least error in the takers' outputs, from the rounding of the activation
/// and of their weights together. Empty if none are clearly better than 1.
std::vector<float> bestGains(const Summary &activation, ArrayRef<Taker> takers);

/// The same between dense layers that have one scale each, so that the gains also decide how finely
/// each row of `maker` is rounded. `inputs` are the channels that it takes.
std::vector<float> balancingGains(const Channels &inputs, const Tensor &maker,
                                  const Summary &activation, ArrayRef<Taker> takers);

/// For dense layers that round each row of their input over its own range.
struct Smoothing {
  /// x becomes (x - centres) * gains. Either may be empty.
  std::vector<float> centres, gains;
};
/// Each part is left out unless it brings the error down to the share `worthwhile`.
Smoothing bestSmoothing(const Channels &channels, ArrayRef<Taker> takers, double worthwhile);

/// The summary after the gains. It has no histogram.
Summary amplified(const Summary &activation, ArrayRef<float> gains);
/// The same after each channel is lowered by its offset.
Summary lowered(Summary activation, ArrayRef<float> offsets);

} // namespace lathe::quant
