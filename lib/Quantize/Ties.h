#pragma once

#include "Dialect/NN/IR/Module.h"

namespace lathe::quant {

/// Which layers and lookups read the same weights, as signatures do, and a language model's head
/// with its embedding. They are rounded alike, so that the file holds them once.
class Ties {
public:
  explicit Ties(ModuleOp module);

  /// `op` among them, in the module's order. Empty if it has no weights.
  [[nodiscard]] ArrayRef<Operation *> of(Operation *op) const;
  /// Whether both a lookup and a layer read the weights of `op`.
  [[nodiscard]] bool joinsLookupAndLayer(Operation *op) const;
  /// Whether `op` is a last layer that scores each row of an embedding, or a lookup tied to one.
  [[nodiscard]] bool isHead(Operation *op) const;

private:
  std::vector<SmallVector<Operation *, 2>> groups;
  llvm::DenseMap<Operation *, size_t> places;
  llvm::DenseSet<size_t> heads;
};

} // namespace lathe::quant
