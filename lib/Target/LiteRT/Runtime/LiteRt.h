// Runs a .tflite file in the real LiteRT. That aborts on some files, so it gets a child process.
#pragma once

#include "Target/Runner.h"

namespace lathe::tfl {

struct LiteRt {
  /// `file` must be one that readFile takes.
  [[nodiscard]] RunResult run(const Bytes &file, ArrayRef<Call> calls, bool traces,
                              std::chrono::seconds limit) const;
  /// Why the library cannot run even a model without operators, or "".
  [[nodiscard]] std::string defect() const;

  std::string library;
  bool usesXnnpack = true;
};

/// As Target::runner.
std::unique_ptr<Runner> runnerFor(const Bytes &file, StringRef choice, bool usesXnnpack);

} // namespace lathe::tfl
