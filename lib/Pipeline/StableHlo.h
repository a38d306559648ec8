// Where StableHLO meets the rest: as the pipeline's back end, and inside other formats' graphs.
#pragma once

#include "Import/Importer.h"
#include "Support/Flags.h"
#include "Target/StableHLO/StableHLO.h"

namespace lathe {

struct StableHloOptions {
  /// By default as the output's name says, or else text.
  std::optional<hlo::FileForm> form;
  std::optional<hlo::QuantizedTypes> types;
};
Flags flagsOf(StableHloOptions &options);

/// The binary form that a name such as "model.mlirbc" asks for.
std::optional<hlo::FileForm> stableHloFormOf(StringRef path);
/// Legalizes and writes. Returns how often each op occurs.
std::map<std::string, int64_t> writeStableHlo(ModuleOp module, const StableHloOptions &options,
                                              StringRef path, const AtomicFile &file);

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
