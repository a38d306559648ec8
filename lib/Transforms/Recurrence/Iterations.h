#pragma once

#include "Dialect/NN/IR/CoreOps.h"

namespace lathe::nn {

/// The counters of a loop whose course does not depend on the data.
class Iterations {
public:
  /// Nothing if it does, or if the loop makes more than `most` iterations.
  static std::optional<Iterations> of(WhileOp loop, int64_t most);

  [[nodiscard]] int64_t count() const { return std::ssize(carried); }
  /// No tensor, unless `value` is a constant or is integers that follow from the counters.
  [[nodiscard]] Tensor valueAt(Value value, int64_t iteration) const;

  WhileOp loop;

private:
  /// What is known of the loop's values as each iteration begins.
  std::vector<Tensors> carried;
};

} // namespace lathe::nn
