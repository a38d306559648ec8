#pragma once

#include "Tensor/Tensor.h"

#include <functional>

namespace lathe {

/// How much a sample tells of the model in use.
enum class Trust : uint8_t {
  Full,
  /// Seeded values of a sole input are no real data, but they are something that it could be given.
  Little,
  /// Seeded inputs such as a cache and its mask do not agree, and lie outside calibrated ranges.
  None
};

/// The inputs for one run of one signature.
struct Sample {
  std::string signature;
  Tensors inputs;
  /// The right classes, if they are known.
  Tensor labels;
  /// For messages: "sample 3 of 'data.npz'".
  std::string name;
  Trust trust = Trust::Full;
};

/// Each is loaded when it is called, so a set can be larger than memory.
using Samples = std::vector<std::function<Sample()>>;

} // namespace lathe
