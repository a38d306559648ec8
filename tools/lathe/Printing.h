// What several verbs print, as text or as JSON.
#pragma once

#include "Driver/Verify/Verify.h"
#include "NN/IR/Module.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace lathe::cli {

namespace json = llvm::json;
using Counts = std::map<std::string, int64_t>;

/// Names from a model may be any bytes.
std::string asText(StringRef name);
json::Array asJson(ArrayRef<std::string> texts);
json::Object asJson(const Counts &counts);
json::Array asJson(ArrayRef<nn::Port> ports);
void print(json::Object object);

/// "64 operators: 35 CONV_2D, 17 DEPTHWISE_CONV_2D, ...", with at most `limit` kinds.
std::string summarize(const Counts &counts, size_t limit);

json::Object verdictAsJson(const Verification &verification);
std::string verdictOf(const Verification &verification);

} // namespace lathe::cli
