#pragma once

#include "Tensor/Shape.h"

#include <map>
#include <vector>

namespace lathe::nn {

/// Which part of a model the user wants. What is empty is left as the model has it.
struct Selection {
  std::vector<std::string> signatures;
  std::vector<std::string> tags;
  /// Names of the model's inputs and outputs, or of layers at which to cut it ("layer", "layer:1").
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Shape> inputShapes;
};

/// "split:1" as ("split", 1); a name without a number means result 0.
std::pair<StringRef, unsigned> splitTensorName(StringRef name);

} // namespace lathe::nn
