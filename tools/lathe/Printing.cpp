#include "lathe/Printing.h"

namespace lathe::cli {

void print(json::Object object) { llvm::outs() << json::Value(std::move(object)) << "\n"; }

void printWarnings(ArrayRef<std::string> warnings) {
  for (const std::string &warning : warnings)
    llvm::errs() << "warning: " << warning << "\n";
}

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

std::string verdictOf(const Verification &verification) {
  if (!verification.verified)
    return "not verified: " + verification.reason;
  return cat("verified on ", counted(verification.runs, "run"), ": largest error ",
             brief(verification.maxError));
}

} // namespace lathe::cli
