#include "lathe/Printing.h"

namespace lathe::cli {

std::string asText(StringRef name) { return json::isUTF8(name) ? name.str() : json::fixUTF8(name); }

json::Array asJson(ArrayRef<std::string> texts) {
  return json::Array(llvm::map_range(texts, asText));
}

json::Object asJson(const Counts &counts) {
  json::Object object;
  for (const auto &[name, count] : counts)
    object[asText(name)] = count;
  return object;
}

json::Array asJson(ArrayRef<nn::Port> ports) {
  json::Array array;
  for (const auto &[name, type] : ports) {
    json::Object port{{"name", asText(name)}, {"dtype", nullptr}, {"shape", nullptr}};
    if (nn::findDType(type))
      port["dtype"] = nameOf(nn::dtypeOf(type));
    if (auto ranked = dyn_cast<mlir::RankedTensorType>(type))
      port["shape"] = json::Array(llvm::map_range(ranked.getShape(), [](int64_t size) {
        return size == kDynamic ? json::Value(nullptr) : json::Value(size);
      }));
    array.push_back(std::move(port));
  }
  return array;
}

void print(json::Object object) { llvm::outs() << json::Value(std::move(object)) << "\n"; }

std::string summarize(const Counts &counts, size_t limit) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  llvm::sort(sorted, [](const auto &a, const auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  int64_t total = 0;
  std::string kinds;
  for (auto [i, entry] : llvm::enumerate(sorted)) {
    total += entry.second;
    if (i <= limit)
      kinds += i == limit ? ", ..." : cat(i == 0 ? ": " : ", ", entry.second, " ", entry.first);
  }
  return counted(total, "operator") + kinds;
}

json::Object verdictAsJson(const Verification &verification) {
  json::Object object{{"verified", verification.verified}, {"runs", verification.runs}};
  if (verification.verified)
    object["max_error"] = verification.maxError;
  else
    object["not_verified_because"] = asText(verification.reason);
  return object;
}

std::string verdictOf(const Verification &verification) {
  if (!verification.verified)
    return "not verified: " + verification.reason;
  return cat("verified on ", counted(verification.runs, "run"), ": largest error ",
             brief(verification.maxError));
}

} // namespace lathe::cli
