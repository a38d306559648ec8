#pragma once

#include <csignal>
#include <vector>

namespace lathe {

/// While it lives, those of the given signals that would end the process wait until it is
/// destroyed, so that cleaning up comes first. One that the host handles is left to the host.
class DeferredSignals {
public:
  explicit DeferredSignals(std::vector<int> numbers);
  DeferredSignals(const DeferredSignals &) = delete;
  ~DeferredSignals();

  [[nodiscard]] bool hasArrived() const;

private:
  std::vector<int> numbers;
};

/// Whether a signal that asks the process to stop is waiting.
bool isAskedToStop();

} // namespace lathe
