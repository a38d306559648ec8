#pragma once

#include "Target/LiteRT/Files/Wire.h"

namespace lathe::tfl {

struct StoredSignature {
  /// Each name, with its position among the subgraph's inputs or outputs, in that order.
  using Ports = std::vector<std::pair<std::string, size_t>>;

  std::string key;
  uint32_t subgraph = 0;
  Ports inputs;
  Ports outputs;
};

/// A file that lists none has one, for its first subgraph.
std::vector<StoredSignature> storedSignaturesOf(const wire::Model &model);

} // namespace lathe::tfl
