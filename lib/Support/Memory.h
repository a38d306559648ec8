#pragma once

#include <cstdint>
#include <memory>

namespace lathe {

/// The machine's memory, or the limit of this process or its container if that is less.
uint64_t memoryLimit();

/// A block for a tensor's elements. Null if there is no room.
std::shared_ptr<void> allocate(size_t bytes);

/// While it lives, large blocks that this thread allocates lie in nameless files under TMPDIR once
/// they would take more than a third of the limit. A fork would share such a block, so this is not
/// for what lives on.
class Spilling {
public:
  Spilling();
  Spilling(const Spilling &) = delete;
  ~Spilling();

private:
  uint64_t before;
};

} // namespace lathe
