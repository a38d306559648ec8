#include "Transforms/Layout/MinCut.h"

namespace lathe::nn {

void CheapestChoice::connect(size_t from, size_t to, int64_t capacity) {
  edgesOf[from].push_back(edges.size());
  edges.push_back({to, capacity});
  edgesOf[to].push_back(edges.size());
  edges.push_back({from, 0});
}

// What is chosen stays on the source's side.
void CheapestChoice::addCost(int64_t cost, ArrayRef<size_t> ofItems, bool ifChosen) {
  const size_t any = edgesOf.size();
  edgesOf.emplace_back();
  connect(ifChosen ? any : items, ifChosen ? items + 1 : any, cost);
  for (const size_t item : ofItems)
    connect(ifChosen ? item : any, ifChosen ? any : item, INT64_MAX / 2);
}

std::vector<bool> CheapestChoice::solve() {
  const size_t source = items;
  const size_t sink = items + 1;
  for (;;) {
    // One search finds a path for each edge into the sink.
    std::vector<size_t> via(edgesOf.size());
    std::vector<bool> isReached(edgesOf.size());
    std::vector<size_t> queue{source};
    std::vector<size_t> lastEdges;
    isReached[source] = true;
    for (size_t i = 0; i < queue.size(); ++i) {
      for (const size_t edge : edgesOf[queue[i]]) {
        const auto [to, capacity] = edges[edge];
        if (capacity > 0 && to == sink) {
          lastEdges.push_back(edge);
        } else if (capacity > 0 && !isReached[to]) {
          isReached[to] = true;
          via[to] = edge;
          queue.push_back(to);
        }
      }
    }
    if (lastEdges.empty()) {
      isReached.resize(items);
      return isReached;
    }
    for (const size_t last : lastEdges) {
      SmallVector<size_t> path{last};
      int64_t flow = edges[last].capacity;
      for (size_t node = edges[last ^ 1].to; node != source && flow > 0;
           node = edges[via[node] ^ 1].to)
        flow = std::min(flow, edges[path.emplace_back(via[node])].capacity);
      for (const size_t edge : path) {
        edges[edge].capacity -= flow;
        edges[edge ^ 1].capacity += flow;
      }
    }
  }
}

} // namespace lathe::nn
