#include "Support/Signals.h"

#include "Support/Fork.h"

#include <algorithm>
#include <array>

namespace lathe {
namespace {

std::array<std::atomic<bool>, NSIG> arrived;

struct Holders {
  Holders() { holdAcrossForks(mutex); }

  std::mutex mutex;
  std::array<int, NSIG> counts{};
};

Holders &holders() {
  static auto *const instance = new Holders;
  return *instance;
}

void note(int number) { arrived[number] = true; }

/// Sets the handler `to`, if it is `from` now.
void swapHandler(int number, void (*from)(int), void (*to)(int)) {
  struct sigaction action{};
  if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != from)
    return;
  // Without SA_RESTART, so that the signal breaks off a call that waits.
  action = {};
  action.sa_handler = to;
  sigaction(number, &action, nullptr);
}

} // namespace

DeferredSignals::DeferredSignals(std::vector<int> numbers) : numbers(std::move(numbers)) {
  const std::scoped_lock lock(holders().mutex);
  for (const int number : this->numbers)
    if (holders().counts[number]++ == 0)
      swapHandler(number, SIG_DFL, note);
}

DeferredSignals::~DeferredSignals() {
  const std::scoped_lock lock(holders().mutex);
  for (const int number : numbers) {
    if (--holders().counts[number] > 0)
      continue;
    swapHandler(number, note, SIG_DFL);
    if (arrived[number].exchange(false))
      (void)std::raise(number);
  }
}

bool DeferredSignals::hasArrived() const {
  return std::ranges::any_of(numbers, [](int number) { return arrived[number].load(); });
}

bool isAskedToStop() { return arrived[SIGINT] || arrived[SIGTERM] || arrived[SIGHUP]; }

} // namespace lathe
