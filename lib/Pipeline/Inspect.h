#pragma once

#include "Pipeline/Load.h"
#include "Report/Json.h"

namespace lathe {

/// What `lathe inspect` tells of a model.
struct Inspection {
  Inspection(const InputFile &source, const nn::Selection &selection);

  [[nodiscard]] llvm::json::Object asObject() const;

  Workspace workspace;
  LoadedModel model;
  Counts operators;
  Requirements requirements;
  std::vector<std::string> unsupported;
};

} // namespace lathe
