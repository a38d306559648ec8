#pragma once

#include "Import/Language/Architecture.h"
#include "Import/Language/Safetensors.h"

namespace lathe::lm {

/// One signature of a decoder.
struct Step {
  std::string name;
  int64_t tokens;
  /// How many tokens its caches hold. With 0 it has none, and takes a whole text.
  int64_t context;
  bool givesLogits;
};

void addSignature(ModuleOp module, const Architecture &architecture, Checkpoint &weights,
                  const Step &step);

} // namespace lathe::lm
