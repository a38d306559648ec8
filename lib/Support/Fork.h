// A forked child has only the thread that forked. What the others held, it holds for ever.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace lathe {

/// How many forks lie between this process and the one that loaded the library.
uint32_t forkCount();

/// Guards long work. Where a child would wait for a thread that it lacks, it gets an error.
class Mutex {
public:
  void lock();
  void unlock();
  /// Whether a thread of an ancestor held it at the fork.
  [[nodiscard]] bool isAbandoned() const;

private:
  /// 0 if free, and else one more than the holder's forkCount().
  std::atomic<uint32_t> holder = 0;
};

/// Makes each fork wait for `mutex`, which must guard only short work and never be destroyed.
void holdAcrossForks(std::mutex &mutex);

} // namespace lathe
