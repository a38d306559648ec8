// Runs a .tflite file in the real LiteRT. That aborts on some files, so it gets a child process.
#pragma once

#include "Tensor/Tensor.h"

#include <chrono>

namespace lathe::tfl {

/// One run of a signature. The inputs, like the outputs, are in the order that readFile gives.
struct Call {
  std::string signature;
  Tensors inputs;
};

/// An inner tensor of a run.
struct Observation {
  std::string layer;
  /// If not empty, the tensor is what this variable was set to.
  std::string variable;
  Tensor value;
  /// The place of its call among the calls.
  size_t call = 0;
};

/// Bounds what is recorded of a long run.
constexpr size_t kTraceBytes = size_t{1} << 30;

/// What came of some calls on one loaded model.
struct RunResult {
  /// Of each call that succeeded.
  std::vector<Tensors> outputs;
  std::vector<Observation> trace;
  /// Why the next call did not; empty if all did.
  std::string failure;
  /// The layer that was at work then, if that is known.
  std::string failedLayer;
};

struct LiteRt {
  /// `file` must be one that readFile takes.
  [[nodiscard]] RunResult run(const Bytes &file, ArrayRef<Call> calls, bool traces,
                              std::chrono::seconds limit) const;
  /// Why the library cannot run even a model without operators, or "".
  [[nodiscard]] std::string defect() const;

  std::string library;
  bool usesXnnpack = true;
};

} // namespace lathe::tfl
