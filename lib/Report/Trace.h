#pragma once

#include "Runtime/Plan.h"

namespace lathe {

/// The events of one run in Chrome's trace format.
std::string chromeTrace(ArrayRef<nn::Event> events);

} // namespace lathe
