// A format that models are written in, with the options of one conversion. Pipeline/Registry.cpp
// lists them.
#pragma once

#include "Dialect/NN/IR/Module.h"
#include "Target/Runner.h"
#include "Transforms/Legalize/Legalize.h"
#include "Transforms/PassRunner.h"

namespace lathe {

/// How a runtime is expected to share a file with its fast delegate.
struct Delegation {
  std::string delegate;
  /// The most in any one graph.
  int64_t partitions = 0;
  /// How often each operator occurs that the delegate declines.
  std::map<std::string, int64_t> outside;
};

/// The memory that a runtime without a heap must be given.
struct Arena {
  int64_t bytes = 0;
  /// The part in which computed tensors take turns.
  int64_t tensorBytes = 0;
  /// Whether the file itself says where they lie.
  bool hasOfflinePlan = false;
  /// The buffers that are alive when most is, with their bytes, largest first.
  std::vector<std::pair<std::string, int64_t>> peak;
};

/// What a file asks of its runtime.
struct Requirements {
  /// The oldest release that gets it right; empty if the format has no such thing.
  std::string minRuntime;
  std::optional<Arena> arena;
};

class Target {
public:
  struct Request {
    /// The name of the target that is written.
    StringRef target;
    bool quantizes = false;
    /// Whether a layer is to have small weights and float activations.
    bool usesHybridOps = false;
  };
  struct Output {
    StringRef name;
    const AtomicFile &file;
    /// May be told the share of the weights that is written.
    function_ref<void(double)> progress;
  };
  struct Written {
    /// How often each operator occurs in the file.
    std::map<std::string, int64_t> operators;
    std::vector<std::string> warnings;
    std::optional<Delegation> delegation;
    Requirements requirements;
  };
  /// How the report shows an op of graphOf().
  struct Shown {
    std::string op;
    /// Whether it only stands for its operand, or for nothing, if that is a weight.
    bool holdsWeight = false;
  };

  virtual ~Target() = default;

  /// As in --to.
  [[nodiscard]] virtual StringRef name() const = 0;
  /// They refer to this object.
  virtual Flags flags() { return {}; }
  /// Whether the output's name asks for this format.
  [[nodiscard]] virtual bool claims(StringRef output) const { return false; }
  /// Takes the options that the output's name implies.
  virtual void adaptTo(StringRef output) {}
  /// Throws a usage error if its flags do not go with the request, be that for another target.
  virtual void check(const Request &request) const {}

  [[nodiscard]] virtual bool needsFixedBatch() const { return false; }
  /// What the quantizer may build, and how it must prepare the float graph.
  [[nodiscard]] virtual nn::TargetRules quantizerRules() const = 0;
  /// Whether its files are read back with the very roundings that were written.
  [[nodiscard]] virtual bool keepsRoundings() const { return true; }
  /// From the optimized module to what write() takes. They refer to this object. `all` adds those
  /// that its flags have not asked for.
  [[nodiscard]] virtual nn::Passes passes(bool all) const { return {}; }
  [[nodiscard]] virtual Written write(ModuleOp module, const Output &output) const = 0;

  /// Into nn. A format that cannot be read back cannot be verified.
  [[nodiscard]] virtual mlir::OwningOpRef<ModuleOp> readBack(MLIRContext *context,
                                                             const Bytes &file) const = 0;
  /// The file's own operators.
  [[nodiscard]] virtual mlir::OwningOpRef<ModuleOp> graphOf(MLIRContext *context,
                                                            const Bytes &file) const {
    return readBack(context, file);
  }
  [[nodiscard]] virtual Requirements requirementsOf(MLIRContext *context, const Bytes &file) const {
    return {};
  }
  [[nodiscard]] virtual Shown show(Operation *op) const { return {nn::describe(op)}; }
  /// The runtime where the file will run, for a value of --verify-with that is empty or names one.
  /// Null if there is none, or if it is left to the target and unfit.
  [[nodiscard]] virtual std::unique_ptr<Runner> runner(const Bytes &file, StringRef choice) const {
    return nullptr;
  }
};

} // namespace lathe
