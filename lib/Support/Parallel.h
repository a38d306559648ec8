#pragma once

#include "Support/Error.h"

namespace lathe {

/// Sets how many threads work, the caller among them; 0 means one per usable core.
void setThreadCount(unsigned count);
unsigned threadCount();
constexpr unsigned kMaxThreads = 1024;

/// Sets the thread count for the work of this thread alone, while it lives; 0 changes nothing.
class ThreadLimit {
public:
  explicit ThreadLimit(unsigned count);
  ThreadLimit(const ThreadLimit &) = delete;
  ~ThreadLimit();

private:
  unsigned before;
};

/// Memory for the thread that makes this, aligned for any vector, until it is destroyed. It comes
/// from a stack that each thread keeps; only what does not fit there is allocated.
class Scratch {
public:
  explicit Scratch(size_t bytes);
  Scratch(const Scratch &) = delete;
  ~Scratch();

  template <typename T>
  [[nodiscard]] T *as() const {
    return static_cast<T *>(memory);
  }

private:
  void *memory;
  size_t taken = 0;
};

/// Calls `work(first, last)` on ranges of `grain` items that cover [0, count). The ranges do not
/// depend on the thread count, so neither do results. A nested call runs on its own thread. The
/// first exception is thrown again here.
void parallelFor(int64_t count, int64_t grain, function_ref<void(int64_t, int64_t)> work);

/// The grain at which a range outweighs handing it over, for items of `cost` simple operations.
inline int64_t grainFor(int64_t cost) {
  constexpr int64_t kOperationsPerRange = 1 << 15;
  return std::max<int64_t>(1, kOperationsPerRange / std::max<int64_t>(1, cost));
}

} // namespace lathe
