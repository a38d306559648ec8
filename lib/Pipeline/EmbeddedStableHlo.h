// StableHLO inside the graphs of other formats.
#pragma once

#include "Import/Importer.h"

namespace lathe {

/// Defines the ops in which jax2tf wraps a module, and LiteRT's StableHLO gather, scatter and
/// reduce_window, after those of `first`.
class EmbeddedStableHlo : public nn::Definitions {
public:
  explicit EmbeddedStableHlo(nn::Definitions &first) : first(first) {}
  std::optional<nn::Values> expand(nn::Builder &b, nn::Node &node) override;

private:
  nn::Definitions &first;
};

} // namespace lathe
