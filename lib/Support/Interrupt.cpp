#include "Support/Interrupt.h"

#include "Support/Signals.h"

#include <ctime>
#include <utility>

namespace lathe {
namespace {

constexpr int64_t kPeriodMilliseconds = 100;

thread_local bool (*asked)() = nullptr;
thread_local int64_t lastAsked = 0;

/// The coarse clock takes a few nanoseconds, so a loop can read it on each iteration.
int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

} // namespace

InterruptScope::InterruptScope(bool (*shouldStop)()) : before(std::exchange(asked, shouldStop)) {
  lastAsked = milliseconds();
}

InterruptScope::~InterruptScope() { asked = before; }

void pollInterrupt() {
  if (isAskedToStop())
    throw Interrupted();
  if (!asked || milliseconds() - lastAsked < kPeriodMilliseconds)
    return;
  // The period does not start again on a stop, so every later poll asks too.
  if (asked())
    throw Interrupted();
  lastAsked = milliseconds();
}

} // namespace lathe
