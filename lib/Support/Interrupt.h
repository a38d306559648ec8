// Lets a host that handles signals itself, such as Python, stop long work.
#pragma once

#include "Support/Error.h"

namespace lathe {

/// Not an Error, which some callers catch and go on from.
struct Interrupted : std::runtime_error {
  Interrupted() : std::runtime_error("interrupted") {}
};

/// While it lives, the work of the thread that made it asks `shouldStop` ten times a second.
class InterruptScope {
public:
  explicit InterruptScope(bool (*shouldStop)());
  InterruptScope(const InterruptScope &) = delete;
  ~InterruptScope();

private:
  bool (*before)();
};

/// Throws Interrupted if the host wants to stop. Not for code that MLIR calls back.
void pollInterrupt();

} // namespace lathe
