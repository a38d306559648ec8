// Samples that a caller holds or makes, as opposed to those in files.
#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

struct GivenArrays {
  /// For messages: "sample 3 of calibration".
  std::string name;
  /// Without names, they are in the order of the inputs.
  NamedTensors arrays;
  /// The signature that they are for; empty for each whose inputs they hold.
  std::string signature;
  /// Whether it is an item of a stream: one sample if it fits the inputs as it is, whose memory may
  /// be used again once the next is asked for. Otherwise it is as an .npz file would be.
  bool isItem = false;
};

class SampleSource {
public:
  virtual ~SampleSource() = default;
  /// Nothing at the end. A source is read once.
  virtual std::optional<GivenArrays> next() = 0;

  /// The order that arrays without names have, if these are the names of the inputs.
  std::vector<std::string> inputOrder;
};

struct SampleInputs {
  [[nodiscard]] bool empty() const { return paths.empty() && !source; }

  std::vector<std::string> paths;
  /// May be null.
  std::shared_ptr<SampleSource> source;
};

} // namespace lathe
