// What TensorFlow Lite Micro's reference kernels are called, and what they take from the arena
// where pointers have 64 bits.
#pragma once

#include "Target/LiteRT/Files/Wire.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {

/// Of each buffer that a kernel asks for.
constexpr int64_t kArenaAlignment = 16;
inline int64_t aligned(int64_t bytes) {
  return static_cast<int64_t>(llvm::alignTo(bytes, kArenaAlignment));
}

/// An operator of a file that readFile has taken.
struct StoredOperator {
  const wire::Model &model;
  const wire::SubGraph &subgraph;
  const wire::Operator &stored;

  /// Null for a custom operator.
  [[nodiscard]] const Operator *row() const;
  /// The builtin's, or the custom one.
  [[nodiscard]] StringRef name() const;
  /// Null if it is left out.
  [[nodiscard]] const wire::Tensor *input(size_t i) const;
  [[nodiscard]] const wire::Tensor *output(size_t i) const;
  /// For an option that is an integer, a subgraph or text.
  [[nodiscard]] int64_t integer(StringRef option) const;
  [[nodiscard]] StringRef text(StringRef option) const;
};

/// 0 for null.
int64_t bytesOf(const wire::Tensor *tensor);

struct KernelMemory {
  /// What it keeps for good: its options and tables, and what it computes of its operands.
  int64_t fixed = 0, computed = 0;
  /// What it needs while it is prepared, and the buffers that it needs while it runs.
  int64_t temporary = 0;
  Shape scratch;
};

KernelMemory memoryOf(MLIRContext *context, const StoredOperator &op);

/// The method of Micro's resolver that registers a builtin or a custom operator. Empty for a custom
/// one that Micro does not have.
std::string resolverMethodOf(const Operator &row);
StringRef resolverMethodOf(StringRef custom);

} // namespace lathe::tfl
