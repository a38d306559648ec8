// How much to amplify each channel of an activation before it is rounded.
#pragma once

#include "Quantize/Numerics/Summary.h"

namespace lathe::quant {

/// The weights of a layer that takes the activation, with a row for each output.
struct Taker {
  Tensor matrix;
  /// Whether row i takes only channel i. Otherwise the columns go through the channels in turn.
  bool isDepthwise;
};

/// The gains that give the least error in the takers' outputs, from the rounding of the activation
/// and of their weights together. Empty if none are clearly better than 1.
std::vector<float> bestGains(const Summary &activation, ArrayRef<Taker> takers);

/// The summary after the gains. It has no histogram.
Summary amplified(const Summary &activation, ArrayRef<float> gains);

} // namespace lathe::quant
