// What runs the graph that is being verified.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Target/LiteRT/Runtime/LiteRt.h"

namespace lathe {

using tfl::Call;
using tfl::Observation;
using tfl::RunResult;

constexpr llvm::StringLiteral kLiteRt = "litert";
constexpr llvm::StringLiteral kInterpreter = "builtin";
constexpr llvm::StringLiteral kSession = "session";

struct Candidate {
  ModuleOp module;
  /// The .tflite file that it was read from; empty if it is of another format.
  Bytes tflite;
  /// Whether LiteRT is what will run that file, and with XNNPACK.
  bool isForLiteRt = true;
  bool usesXnnpack = true;
};

class Runner {
public:
  explicit Runner(StringRef name) : name(name) {}
  virtual ~Runner() = default;

  /// Makes the calls, in order, on a model that is loaded afresh. If it `traces`, the results may
  /// be rounded in other ways, since fewer operators are fused.
  virtual RunResult run(ArrayRef<Call> calls, bool traces, std::chrono::seconds limit) = 0;

  /// One of the three names above.
  const StringRef name;
};

/// "in LiteRT", for a runner's name.
StringRef describeRunner(StringRef name);

/// Throws if `choice`, a value of --verify-with, names a library that is not there.
void requireRunner(StringRef choice);

/// The first judges the values. Any other must only be able to run the model.
SmallVector<std::unique_ptr<Runner>, 2> runnersFor(const Candidate &candidate, StringRef choice);

/// Thrown by LiteRT's runner if the library, and not the model, is at fault.
struct UnusableLibrary : Error {
  using Error::Error;
};

} // namespace lathe
