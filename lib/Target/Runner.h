// What runs the graph that is being verified.
#pragma once

#include "Tensor/Tensor.h"

#include <chrono>

namespace lathe {

/// One run of a signature. The inputs, like the outputs, are in the order that reading the file
/// gives.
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

constexpr llvm::StringLiteral kInterpreter = "builtin";
constexpr llvm::StringLiteral kSession = "session";

/// Whether a value of --verify-with asks for the target's own runtime.
inline bool namesRuntime(StringRef choice) {
  return !choice.empty() && choice != kInterpreter && choice != kSession;
}

class Runner {
public:
  explicit Runner(StringRef name, StringRef runtime = "") : name(name), runtime(runtime) {}
  virtual ~Runner() = default;

  /// Makes the calls, in order, on a model that is loaded afresh. If it `traces`, the results may
  /// be rounded in other ways, since fewer operators are fused.
  virtual RunResult run(ArrayRef<Call> calls, bool traces, std::chrono::seconds limit) = 0;

  /// As in --verify-with.
  const StringRef name;
  /// For messages, if it is a runtime with kernels of its own: "LiteRT".
  const StringRef runtime;
};

/// Thrown by a runner if its library, and not the model, is at fault.
struct UnusableLibrary : Error {
  using Error::Error;
};

/// The layer that a written tensor's name stands for: those of one layer end in ";1", ";2"...
StringRef layerOfTensor(StringRef name);

} // namespace lathe
