#pragma once

#include "Target/Target.h"

namespace lathe {

/// The model that is held against the reference.
struct Candidate {
  ModuleOp module;
  /// The file that it was read from, and that file's target. They may be absent.
  const Target *target = nullptr;
  Bytes file;
};

/// For a value of --verify-with. The first judges the values; any other must only be able to run
/// the model.
SmallVector<std::unique_ptr<Runner>, 2> runnersFor(const Candidate &candidate, StringRef choice);

} // namespace lathe
