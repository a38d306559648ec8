#include "Target/LiteRT/Micro/Placement.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <map>
#include <random>

namespace lathe::tfl {
namespace {

using Order = std::vector<size_t>;

class Placer {
public:
  explicit Placer(MutableArrayRef<Buffer> buffers) : buffers(buffers), neighbours(buffers.size()) {
    Order alive;
    for (const size_t i : sorted([](const Buffer &buffer) { return buffer.first; })) {
      std::erase_if(alive, [&](size_t other) { return buffers[other].last < buffers[i].first; });
      for (const size_t other : alive) {
        neighbours[i].push_back(other);
        neighbours[other].push_back(i);
      }
      pairs += std::ssize(alive);
      alive.push_back(i);
    }
  }

  /// Of equal ones the later comes first, as in Micro.
  [[nodiscard]] Order sorted(function_ref<int64_t(const Buffer &)> key) const {
    Order order(buffers.size());
    std::iota(order.rbegin(), order.rend(), 0);
    llvm::sort(order, [&](size_t a, size_t b) {
      return std::pair(key(buffers[a]), b) < std::pair(key(buffers[b]), a);
    });
    return order;
  }

  /// Puts each that has no offset into the lowest gap that holds it. Returns the height.
  int64_t place(const Order &order) {
    int64_t height = 0;
    std::vector<std::pair<int64_t, int64_t>> taken;
    for (const size_t i : order) {
      taken.clear();
      for (const size_t other : neighbours[i])
        if (const std::optional<int64_t> start = buffers[other].offset)
          taken.emplace_back(*start, *start + buffers[other].bytes);
      llvm::sort(taken);
      int64_t gap = 0;
      for (const auto &[start, end] : taken)
        if (start - gap < buffers[i].bytes)
          gap = std::max(gap, end);
      gap = buffers[i].offset.value_or(gap);
      buffers[i].offset = gap;
      height = std::max(height, gap + buffers[i].bytes);
    }
    return height;
  }

  int64_t placeAnew(const Order &order) {
    for (Buffer &buffer : buffers)
      buffer.offset.reset();
    return place(order);
  }

  /// Moves a buffer that lies above `goal`, or one of its neighbours, to an earlier turn.
  void promoteOne(Order &order, int64_t goal) {
    const auto high = llvm::filter_to_vector(
        order, [&](size_t i) { return buffers[i].offset.value_or(0) + buffers[i].bytes > goal; });
    size_t chosen = high[random() % high.size()];
    while (!neighbours[chosen].empty() && random() % 2 == 0)
      chosen = neighbours[chosen][random() % neighbours[chosen].size()];
    const auto turn = llvm::find(order, chosen);
    std::rotate(order.begin() + static_cast<int64_t>(random() % (turn - order.begin() + 1)), turn,
                turn + 1);
  }

  int64_t pairs = 0;

private:
  MutableArrayRef<Buffer> buffers;
  std::vector<Order> neighbours;
  /// Seeded alike each time, so that one model always gives one file.
  std::minstd_rand random{static_cast<uint32_t>(buffers.size() + 1)};
};

int64_t negatedSize(const Buffer &buffer) { return -buffer.bytes; }

} // namespace

int64_t placeLargestFirst(MutableArrayRef<Buffer> buffers) {
  Placer placer(buffers);
  return placer.place(placer.sorted(negatedSize));
}

void placeTightly(MutableArrayRef<Buffer> buffers) {
  constexpr int64_t kWork = 4'000'000;
  Placer placer(buffers);
  const auto [moment, least] = peakOf(buffers);
  const std::array starts{
      placer.sorted(negatedSize), placer.sorted([](const Buffer &b) { return b.first; }),
      placer.sorted([&](const Buffer &b) { return std::max(b.first - moment, moment - b.last); })};
  Order best =
      *std::ranges::min_element(starts, {}, [&](const Order &o) { return placer.placeAnew(o); });
  int64_t height = placer.placeAnew(best);
  int64_t tries = std::min<int64_t>(4000, kWork / (placer.pairs + std::ssize(buffers) + 1));
  for (; height > least && tries > 0; --tries) {
    Order order = best;
    placer.promoteOne(order, least);
    if (const int64_t reached = placer.placeAnew(order); reached <= height)
      std::tie(best, height) = std::pair(order, reached);
    else
      placer.placeAnew(best);
  }
}

std::pair<int64_t, int64_t> peakOf(ArrayRef<Buffer> buffers) {
  std::map<int64_t, int64_t> changes;
  for (const Buffer &buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  std::pair<int64_t, int64_t> peak;
  for (int64_t alive = 0; const auto &[moment, change] : changes) {
    alive += change;
    if (alive > peak.second)
      peak = {moment, alive};
  }
  return peak;
}

} // namespace lathe::tfl
