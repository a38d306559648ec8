#pragma once

#include "Support/Error.h"

#include <vector>

namespace lathe::nn {

/// Chooses the cheapest set of items, where each cost is due if any of some items is chosen, or if
/// any of them is not. That is a minimum cut.
class CheapestChoice {
public:
  explicit CheapestChoice(size_t items) : items(items), edgesOf(items + 2) {}

  void addCost(int64_t cost, ArrayRef<size_t> ofItems, bool ifChosen);
  /// The smallest of the cheapest sets.
  std::vector<bool> solve();

private:
  /// Its reverse is its neighbour.
  struct Edge {
    size_t to;
    int64_t capacity;
  };

  void connect(size_t from, size_t to, int64_t capacity);

  size_t items;
  std::vector<Edge> edges;
  /// The items, the source, the sink, and then a node for each cost.
  std::vector<SmallVector<size_t, 4>> edgesOf;
};

} // namespace lathe::nn
