#pragma once

#include "Target/StableHLO/Export/Program.h"

namespace lathe::hlo {

/// The module that the text's parser would give. Weights stay in `artifact`.
mlir::OwningOpRef<ModuleOp> readArtifact(MLIRContext *context, const Bytes &artifact);
/// Streams it into `file` from `start` on, and returns its size.
uint64_t writeArtifact(const Program &program, const AtomicFile &file, uint64_t start = 0);

/// What `jax.export.Exported.serialize` writes: a flatbuffer around an artifact.
struct Exported {
  StringRef artifact;
  std::vector<std::string> platforms;
  /// Which of the function's arguments the module takes; JAX drops the unused ones.
  Shape keptArguments;
};
/// Nothing if `file` is not one.
std::optional<Exported> readExported(StringRef file);
void writeExported(const Program &program, const AtomicFile &file);

} // namespace lathe::hlo
