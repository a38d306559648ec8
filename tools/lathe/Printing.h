// What several verbs print as text.
#pragma once

#include "Report/Json.h"

namespace lathe::cli {

/// "64 operators: 35 CONV_2D, 17 DEPTHWISE_CONV_2D, ...", with at most `limit` kinds.
std::string summarize(const Counts &counts, size_t limit);

/// A few lines: the modes, the repairs, the worst outputs' quality, and the worst layers.
std::string summarize(const Delegation &delegation);
std::string summarize(const Requirements &requirements);
std::string summarize(const QuantizeReport &report);

} // namespace lathe::cli
