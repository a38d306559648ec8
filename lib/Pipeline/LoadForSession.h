#pragma once

#include "Pipeline/Load.h"
#include "Runtime/Program.h"
#include "Support/Flags.h"

namespace lathe {

/// A model that is optimized to be run many times.
struct ServedModel {
  /// Unless it `freezes`, variables that nothing writes stay variables.
  ServedModel(const InputFile &source, const nn::Selection &selection, bool freezes = true);

  Workspace workspace;
  nn::Program program;
};

Flag noJitFlag(bool &usesJit);

} // namespace lathe
