// What several verbs print, as text or as JSON.
#pragma once

#include "Driver/Json.h"

namespace lathe::cli {

void print(json::Object object);
void printWarnings(ArrayRef<std::string> warnings);

/// "64 operators: 35 CONV_2D, 17 DEPTHWISE_CONV_2D, ...", with at most `limit` kinds.
std::string summarize(const Counts &counts, size_t limit);

std::string verdictOf(const Verification &verification);

} // namespace lathe::cli
