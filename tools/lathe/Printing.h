// What several verbs print, as text or as JSON.
#pragma once

#include "Driver/Json.h"
#include "llvm/ADT/ScopeExit.h"

namespace lathe::cli {

void print(json::Object object);
void printWarnings(ArrayRef<std::string> warnings);

/// "64 operators: 35 CONV_2D, 17 DEPTHWISE_CONV_2D, ...", with at most `limit` kinds.
std::string summarize(const Counts &counts, size_t limit);

std::string verdictOf(const Verification &verification);
/// A few lines: the modes, each output's quality, and the worst layers.
std::string summarize(const QuantizeReport &report);

/// Runs `work`, with its stages on one line of the terminal, if there is one.
template <typename Report>
Report showingProgress(ConvertOptions job, Report (&work)(const ConvertOptions &)) {
  if (!llvm::errs().is_displayed())
    return work(job);
  constexpr const char *kClearLine = "\r\x1b[K";
  job.progress = [](StringRef stage) { llvm::errs() << kClearLine << stage << "..."; };
  const llvm::scope_exit clear([] { llvm::errs() << kClearLine; });
  return work(job);
}

} // namespace lathe::cli
