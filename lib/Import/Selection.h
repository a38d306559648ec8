#pragma once

#include "Tensor/Shape.h"

#include <functional>
#include <map>
#include <vector>

namespace lathe::nn {

class Definitions;

/// Which part of a model the user wants. What is empty is left as the model has it.
struct Selection {
  std::vector<std::string> signatures;
  std::vector<std::string> tags;
  /// Names of the model's inputs and outputs, or of layers at which to cut it ("layer", "layer:1").
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Shape> inputShapes;
  /// Files that define ops, and whether such an op stays whole.
  std::vector<std::string> opLibraries;
  bool keepsComposites = false;
  /// Whether loops that look up embeddings are pipelined.
  bool pipelinesEmbeddings = false;
  /// Whether inputs and outputs that are channels-first images become channels last.
  bool putsChannelsLast = false;
  /// Whether the model's assertions stay, to fail a run on the inputs that they guard against.
  bool keepsAssertions = false;
  /// For a language model: how many tokens its caches hold, or 0 for the default; how many each
  /// prefill signature takes; and whether to add a signature that scores a whole text.
  int64_t contextLength = 0;
  Shape prefillSizes;
  bool scoresText = false;
  /// What the op libraries say, once they are read.
  Definitions *definitions = nullptr;
  /// Asked with the name and shape of each float constant. If it agrees, the constant becomes a
  /// variable of that name, so that nothing is folded into it.
  std::function<bool(StringRef, Dims)> isWeight;
};

/// "split:1" as ("split", 1); a name without a number means result 0.
std::pair<StringRef, unsigned> splitTensorName(StringRef name);

} // namespace lathe::nn
