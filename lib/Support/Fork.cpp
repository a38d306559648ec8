#include "Support/Fork.h"

#include "Support/Error.h"

#include <pthread.h>

namespace lathe {
namespace {

struct Forks {
  std::atomic<uint32_t> count = 0;
  std::mutex guard;
  SmallVector<std::mutex *> held;

  void lockAll() {
    guard.lock();
    for (std::mutex *mutex : held)
      mutex->lock();
  }
  void unlockAll() {
    for (std::mutex *mutex : held)
      mutex->unlock();
    guard.unlock();
  }
};

Forks &forks() {
  static auto *const instance = [] {
    pthread_atfork([] { forks().lockAll(); }, [] { forks().unlockAll(); },
                   [] {
                     ++forks().count;
                     forks().unlockAll();
                   });
    return new Forks;
  }();
  return *instance;
}

} // namespace

uint32_t forkCount() { return forks().count; }

void Mutex::lock() {
  const uint32_t own = forkCount() + 1;
  for (uint32_t seen = 0; !holder.compare_exchange_strong(seen, own); seen = 0) {
    LATHE_REQUIRE(seen == own, "this process was forked while another thread was using the model; "
                               "load it again");
    holder.wait(seen);
  }
}

void Mutex::unlock() {
  holder = 0;
  holder.notify_one();
}

bool Mutex::isAbandoned() const {
  const uint32_t seen = holder;
  return seen != 0 && seen != forkCount() + 1;
}

void holdAcrossForks(std::mutex &mutex) {
  const std::scoped_lock lock(forks().guard);
  forks().held.push_back(&mutex);
}

} // namespace lathe
