#include "Driver/Verify/Verify.h"

#include "Driver/Data.h"
#include "Driver/Verify/Diagnose.h"
#include "Driver/Verify/Roundings.h"
#include "Driver/Verify/Samples.h"
#include "Driver/Verify/Training.h"
#include "NN/IR/Constants.h"
#include "NN/IR/CoreOps.h"
#include "Tensor/Numpy.h"

namespace lathe {
namespace {

using namespace nn;

constexpr std::chrono::seconds kLoopTimeLimit(20);

Tolerance toleranceFor(ModuleOp reference, const VerifyOptions &options) {
  double rtol = 1e-3;
  reference.walk([&](Operation *op) {
    for (const Type type : op->getResultTypes())
      if (const std::optional<DType> dtype = findDType(type);
          dtype && isNarrowFloat(*dtype) && !isConstant(op))
        rtol = std::max(rtol, dtype == DType::F16 ? 1e-2 : 5e-2);
  });
  return {options.rtol.value_or(rtol), options.atol.value_or(1e-5)};
}

bool hasState(ModuleOp module) {
  return llvm::any_of(signaturesOf(module), [](FuncOp function) {
    return function
        .walk([](Operation *op) {
          return mlir::hasEffect<mlir::MemoryEffects::Write>(op) ? mlir::WalkResult::interrupt()
                                                                 : mlir::WalkResult::advance();
        })
        .wasInterrupted();
  });
}

/// Where each of `wanted` is among `offered`: by name if the names agree, and else by position.
Shape pairPorts(ArrayRef<Port> wanted, ArrayRef<Port> offered, StringRef what) {
  const std::vector<std::string> names = namesOf(offered);
  LATHE_REQUIRE(wanted.size() == offered.size(), "one has the ", what, " ",
                quoteAll(namesOf(wanted)), ", the other ", quoteAll(names));
  Shape places;
  for (const Port &port : wanted)
    places.push_back(llvm::find(names, port.name) - names.begin());
  const auto count = static_cast<int64_t>(names.size());
  return resolveAxes(places, count + 1) == iota(0, count) ? places : iota(0, count);
}

class Verifier {
public:
  Verifier(ModuleOp reference, ModuleOp candidate, const VerifyOptions &options)
      : reference(reference), candidate(candidate), tolerance(toleranceFor(reference, options)),
        mayRoundDifferently(options.mayRoundDifferently) {
    for (const std::string &file : options.dataFiles)
      addData(file);
    for (const auto &[signature, inputs] : options.inputs)
      trials.push_back({signatureOf(reference, signature), inputs});
    const bool hasData = !trials.empty();
    for (FuncOp function : signaturesOf(reference))
      if (llvm::none_of(trials, [&](const Trial &trial) { return trial.function == function; }))
        addGenerated(function);
    // A second round shows whether state carries over.
    const bool isStateful = hasState(reference);
    if (isStateful)
      llvm::append_range(trials, std::vector(trials));
    if (!hasData && !isStateful)
      return;
    try {
      runReference(running);
    } catch (const Error &error) {
      LATHE_REQUIRE(!hasData || dynamic_cast<const Timeout *>(&error),
                    "the source model fails on the data: ", error.what());
      noteFault(error, hasData);
      trials.clear();
    }
  }

  Verification check() {
    std::vector<Tensors> results;
    std::string problem;
    try {
      results = runCandidate(running);
      problem = compareAll(results);
    } catch (const Error &error) {
      problem = error.what();
    }
    auto replayReference = [&](const ExecutorOptions &options) { runReference(options); };
    auto replayCandidate = [&](const ExecutorOptions &options) { runCandidate(options); };
    if (!problem.empty() && !results.empty()) {
      ExecutorOptions tied = followingTies(reference, replayCandidate, running, tolerance);
      if (mayRoundDifferently)
        tied = followingRoundings(reference, candidate, replayCandidate, tied);
      if (tied.before || tied.after) {
        runReference(tied);
        problem = compareAll(results);
      }
    }
    if (!problem.empty()) {
      const std::string layer =
          firstDifferingLayer(replayReference, replayCandidate, running, tolerance);
      if (const StringRef culprit = layer.empty() ? differingOutputLayer : layer; !culprit.empty())
        problem += cat("\n  the first layer that differs is ", quote(culprit));
      throw Error("verification failed: " + problem, Error::Kind::Mismatch);
    }
    outcome.verified = outcome.reason.empty();
    outcome.runs = static_cast<int64_t>(trials.size());
    return outcome;
  }

private:
  void addData(const std::string &file) {
    const NamedTensors arrays = readArrays(file);
    auto offered = llvm::filter_to_vector(signaturesOf(reference),
                                          [&](FuncOp f) { return offersInputs(f, arrays); });
    if (offered.empty())
      offered.push_back(signaturesOf(reference)[0]);
    for (const FuncOp function : offered)
      trials.push_back(
          {function, within(quote(file), [&] { return bindInputs(function, arrays); })});
  }

  void noteFault(const Error &error, bool onData) {
    outcome.reason = onData ? error.what()
                            : cat("the source model does not run on generated inputs (",
                                  error.what(), "); give real ones with --data");
  }

  void addGenerated(FuncOp function) {
    try {
      llvm::append_range(trials, generateTrials(function, running));
    } catch (const Error &error) {
      noteFault(error, false);
    }
  }

  void runReference(const ExecutorOptions &options) {
    Executor executor(reference, options);
    for (Trial &trial : trials)
      trial.outputs = executor.run(trial.function, trial.inputs);
  }

  /// The outputs of each trial, in the reference's order.
  std::vector<Tensors> runCandidate(ExecutorOptions options) {
    // A loop that only just ended in time in the reference is no mismatch.
    options.loopTimeLimit = 5 * kLoopTimeLimit;
    const bool bothHaveOne =
        signaturesOf(reference).size() == 1 && signaturesOf(candidate).size() == 1;
    Executor executor(candidate, options);
    std::vector<Tensors> results;
    for (Trial &trial : trials) {
      const FuncOp twin =
          bothHaveOne ? soleSignature(candidate) : signatureOf(candidate, trial.function.getName());
      Tensors inputs;
      for (const int64_t place : pairPorts(inputsOf(twin), inputsOf(trial.function), "inputs"))
        inputs.push_back(trial.inputs[place]);
      const Tensors outputs = executor.run(twin, inputs);
      results.emplace_back();
      for (const int64_t place : pairPorts(outputsOf(trial.function), outputsOf(twin), "outputs"))
        results.back().push_back(outputs[place]);
    }
    return results;
  }

  /// The first disagreement, or "".
  std::string compareAll(ArrayRef<Tensors> results) {
    outcome.maxError = 0;
    for (auto [trial, outputs] : llvm::zip(trials, results)) {
      for (auto [i, got, wanted] : llvm::enumerate(outputs, trial.outputs)) {
        const Difference difference =
            compare(got, wanted, toleranceOfOutput(trials, trial, i, tolerance));
        outcome.maxError = std::max(outcome.maxError, difference.error);
        if (difference.problem.empty())
          continue;
        if (Operation *last = trial.function.front().back().getOperand(i).getDefiningOp())
          differingOutputLayer = layerOf(last);
        return cat("the output ", quote(outputsOf(trial.function)[i].name), " ",
                   difference.problem);
      }
    }
    return "";
  }

  ModuleOp reference;
  ModuleOp candidate;
  Tolerance tolerance;
  bool mayRoundDifferently;
  const ExecutorOptions running{.repeatsRandom = true, .loopTimeLimit = kLoopTimeLimit};
  std::vector<Trial> trials;
  Verification outcome;
  StringRef differingOutputLayer;
};

} // namespace

Verification verify(ModuleOp reference, ModuleOp candidate, const VerifyOptions &options) {
  std::vector<std::string> unknown;
  reference.walk([&](OpaqueOp op) {
    if (!llvm::is_contained(unknown, op.getSource()))
      unknown.push_back(op.getSource().str());
  });
  if (!unknown.empty())
    return {
        .reason = cat(
            "the file is well formed, but its results were not checked, since lathe cannot run ",
            quoteAll(unknown))};
  return Verifier(reference, candidate, options).check();
}

} // namespace lathe
