// Work that may crash or hang, in a process of its own.
#pragma once

#include "Support/Error.h"

#include <chrono>

namespace lathe {

struct ChildResult {
  /// What the work sent, even if it did not finish.
  std::string sent;
  /// The end of what it printed.
  std::string log;
  /// Empty if it finished; else the message of its Error, or how the process ended.
  std::string failure;
};

using Send = function_ref<void(StringRef)>;

/// Runs `work` in a fork of this process, which is killed after `limit`.
ChildResult runInChild(function_ref<void(Send)> work, std::chrono::seconds limit);

} // namespace lathe
