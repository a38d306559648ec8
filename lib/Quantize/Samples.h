#pragma once

#include "Tensor/Tensor.h"

#include <functional>

namespace lathe::quant {

/// The inputs for one run of one signature.
struct Sample {
  std::string signature;
  Tensors inputs;
  /// The right classes, if they are known.
  Tensor labels;
  /// For messages: "sample 3 of 'data.npz'".
  std::string name;
};

/// Each is loaded when it is called, so a set can be larger than memory.
using Samples = std::vector<std::function<Sample()>>;

} // namespace lathe::quant
