#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Kernels/Cluster.h"
#include "Kernels/Products/Product.h"
#include "Support/Fork.h"

#include <mutex>

namespace lathe::nn {

using kernels::ClusterCompiler;

/// A module, and all that the runners of it share. A fixed value is a constant, or is computed from
/// constants alone.
class Program {
public:
  explicit Program(mlir::OwningOpRef<ModuleOp> module);

  [[nodiscard]] ModuleOp module() const { return *owned; }
  [[nodiscard]] bool hasVariables() const { return readsVariables; }

  /// The elements of a fixed value, which are kept.
  Tensor valueOf(Value fixed);
  /// The weights of the product `op`. `bias` may be null. Products that do the same with the same
  /// weights share a store.
  kernels::WeightStore &weightsOf(Operation *op, Value weights, Value bias, bool inFloats);
  /// For what depends on `op` alone.
  kernels::WeightStore &storeOf(Operation *op) { return stores[{op}]; }

  /// Guards the above, and the IR wherever an op is made, if only for a moment.
  Mutex lock;

private:
  mlir::OwningOpRef<ModuleOp> owned;
  bool readsVariables;
  llvm::DenseMap<Value, Tensor> values;
  std::map<std::array<const void *, 5>, kernels::WeightStore> stores;
};

} // namespace lathe::nn
