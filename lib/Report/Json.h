// The JSON that the command line prints and the APIs return.
#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Report/Results.h"
#include "llvm/Support/JSON.h"

namespace lathe {

namespace json = llvm::json;
using Counts = std::map<std::string, int64_t>;

/// Names from a model may be any bytes.
std::string asText(StringRef name);
json::Array asJson(ArrayRef<std::string> texts);
json::Object asJson(const Counts &counts);
json::Array asJson(ArrayRef<nn::Port> ports);
/// Adds to `object` those that there are.
void addRequirements(json::Object &object, const Requirements &requirements);
json::Object verdictAsJson(const Verification &verification);
json::Object reportAsJson(const ConvertReport &report, double seconds);

} // namespace lathe
