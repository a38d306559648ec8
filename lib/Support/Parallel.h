#pragma once

#include "Support/Error.h"

namespace lathe {

/// Sets how many threads work, the caller among them; 0 means one per usable core.
void setThreadCount(unsigned count);
unsigned threadCount();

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
