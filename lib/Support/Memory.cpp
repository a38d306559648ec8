#include "Support/Memory.h"

#include "Support/Files.h"

#include <atomic>
#include <fstream>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

namespace lathe {
namespace {

constexpr size_t kLarge = 1 << 20;

thread_local uint64_t spillsPast = UINT64_MAX;
std::atomic<uint64_t> heldInLargeBlocks = 0;

uint64_t physicalMemory() {
  static const uint64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return bytes;
}

/// Touching a large block a small page at a time takes as long as computing it.
void askForHugePages(void *block, size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  if (std::align(kHugePage, kHugePage, block, bytes))
    madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

} // namespace

uint64_t memoryLimit() {
  uint64_t memory = physicalMemory();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      memory = std::min<uint64_t>(memory, limit.rlim_cur);
  if (uint64_t allowed = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> allowed)
    memory = std::min(memory, allowed);
  return memory;
}

std::shared_ptr<void> allocate(size_t bytes) {
  if (bytes >= physicalMemory())
    return nullptr;
  const size_t counted = bytes >= kLarge ? bytes : 0;
  if (counted > 0 && heldInLargeBlocks + counted > spillsPast)
    if (std::shared_ptr<void> block = mapScratch(bytes))
      return block;
  void *block = std::malloc(bytes);
  if (!block)
    return nullptr;
  if (counted == 0)
    return {block, std::free};
  heldInLargeBlocks += counted;
  askForHugePages(block, bytes);
  return {block, [counted](void *own) {
            std::free(own);
            heldInLargeBlocks -= counted;
          }};
}

Spilling::Spilling() : before(std::exchange(spillsPast, memoryLimit() / 3)) {}

Spilling::~Spilling() { spillsPast = before; }

} // namespace lathe
