#pragma once

#include "NN/IR/Dialect.h"

#include <mutex>

namespace lathe::nn {

using ClusterCompiler = void (*)();

/// A module, and all that the runners of it share.
class Program {
public:
  explicit Program(mlir::OwningOpRef<ModuleOp> module) : owned(std::move(module)) {}

  [[nodiscard]] ModuleOp module() const { return *owned; }
  [[nodiscard]] bool hasVariables() const;

  /// Held while the IR is looked at in a way that may change it.
  std::mutex lock;

private:
  mlir::OwningOpRef<ModuleOp> owned;
};

} // namespace lathe::nn
