// Gives buffers offsets, so that no two that are alive at once overlap.
#pragma once

#include "Support/Error.h"

#include <optional>
#include <vector>

namespace lathe::tfl {

struct Buffer {
  int64_t bytes = 0;
  /// The first and the last moment at which it is alive.
  int64_t first = -1, last = -1;
  std::optional<int64_t> offset;
};

/// Places those that have no offset as Micro's own planner does, and returns the height of all.
int64_t placeLargestFirst(MutableArrayRef<Buffer> buffers);
/// Places all, as low as a bounded search finds.
void placeTightly(MutableArrayRef<Buffer> buffers);

/// The first moment at which the most bytes are alive, and those bytes.
std::pair<int64_t, int64_t> peakOf(ArrayRef<Buffer> buffers);

} // namespace lathe::tfl
