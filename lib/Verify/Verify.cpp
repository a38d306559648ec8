#include "Verify/Verify.h"

#include "Data/Inputs.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Verify/Diagnose.h"
#include "Verify/Noise.h"
#include "Verify/Probes.h"
#include "Verify/Roundings.h"
#include "Verify/Samples.h"
#include "Verify/Training.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe {
namespace {

using namespace nn;

constexpr std::chrono::seconds kLoopTimeLimit(20);
constexpr unsigned kReruns = 4;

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
          return mlir::hasEffect<mlir::MemoryEffects::Write>(op) || isa<RandomOp>(op)
                     ? mlir::WalkResult::interrupt()
                     : mlir::WalkResult::advance();
        })
        .wasInterrupted();
  });
}

/// A file draws them on a coarser grid near 0, so that none rounds up to 1.
bool drawsNarrowFloats(ModuleOp module) {
  bool draws = false;
  module.walk([&](RandomOp op) { draws |= isNarrowFloat(dtypeOf(op)); });
  return draws;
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

/// A file is often converted with a fixed size where its source has a dynamic one.
void requireSizeToSuit(const Tensor &input, const Port &own, const Port &other) {
  const Spec spec = specOf(other.type);
  LATHE_REQUIRE(input.spec().compatible(spec) || !specOf(own.type).compatible(spec), "the input ",
                quote(own.name), " is ", specOf(own.type), " in one model and ", spec,
                " in the other; give --input-shape to compare them at one size");
}

class Verifier {
public:
  Verifier(ModuleOp reference, ModuleOp candidate, const VerifyOptions &options)
      : reference(reference), candidate(candidate), options(options),
        tolerance(toleranceFor(reference, options)) {
    const auto start = std::chrono::steady_clock::now();
    gatherTrials();
    // Ample beside the reference's own time, on however slow a machine.
    timeLimit +=
        20 * std::chrono::ceil<std::chrono::seconds>(std::chrono::steady_clock::now() - start);
  }

  Verification check(Runner &runner) {
    tolerance.excusesNonFinite = !runner.runtime.empty() && options.data.empty();
    RunResult run = runCandidate(runner, false);
    while (!run.failure.empty() && dropIfSourceFailsToo(run.outputs.size()))
      run = runCandidate(runner, false);
    std::string problem = run.failure.empty() ? compareAll(run.outputs) : run.failure;
    if (problem.empty())
      problem = compareClosely(run.outputs, running, 0);
    if (!problem.empty())
      reconsider(runner, run, problem);
    outcome.verified = outcome.reason.empty();
    outcome.runner = runner.name;
    outcome.runtime = runner.runtime;
    outcome.runs = static_cast<int64_t>(trials.size());
    return outcome;
  }

  void requireToRun(Runner &runner) {
    if (const std::string failure = runCandidate(runner, false).failure; !failure.empty())
      refuse(failure, runCandidate(runner, true).failedLayer);
  }

  /// Runs the source's own file; may be null.
  std::unique_ptr<Runner> source;

private:
  /// LiteRT refuses some generated sizes and strides that the reference lets pass.
  bool dropIfSourceFailsToo(size_t call) {
    if (!source || call >= trials.size() || !options.data.empty() ||
        !source->run({}, false, timeLimit).failure.empty())
      return false;
    const RunResult own = runOn(reference, *source, false);
    if (own.failure.empty() || own.outputs.size() != call)
      return false;
    const FuncOp function = trials[call].function;
    trials.erase(trials.begin() + static_cast<std::ptrdiff_t>(call));
    runReference(running);
    if (trialsOf(function).empty())
      noteFault(Error(own.failure), false);
    else if (outcome.reason.empty())
      outcome.reason = whyUntelling(trialsOf(function));
    return true;
  }

  bool agreesWithSource(const RunResult &run) {
    const RunResult own = source ? runOn(reference, *source, false) : RunResult();
    if (own.outputs.size() != trials.size())
      return false;
    const llvm::SaveAndRestore keepTrials(trials);
    const llvm::SaveAndRestore keepCulprit(culprit);
    for (auto [trial, outputs] : llvm::zip(trials, own.outputs))
      trial.outputs = outputs;
    return compareAll(run.outputs).empty() && compareClosely(run.outputs, running, 0).empty();
  }

  [[noreturn]] static void refuse(const std::string &problem, StringRef layer) {
    throw Error(cat("verification failed: ", problem,
                    layer.empty() ? "" : "\n  the first layer that differs is " + quote(layer)),
                Error::Kind::Mismatch);
  }

  /// Throws unless near ties and roundings explain the problem.
  void reconsider(Runner &runner, const RunResult &run, std::string problem) {
    const bool isQuantized = (options.mayRoundDifferently || !runner.runtime.empty()) &&
                             (isQuantizedGraph(reference) || isQuantizedGraph(candidate));
    if (!run.failure.empty()) {
      const std::string layer = runCandidate(runner, true).failedLayer;
      refuse(problem + describeInputs(run.outputs.size()), layer);
    }
    if (compareAll(run.outputs).empty() && !isQuantized &&
        compareClosely(run.outputs, running, kReruns).empty())
      return;
    const RunResult traced = runCandidate(runner, true);
    ExecutorOptions tied = followingTies(reference, traced.trace, running, tolerance);
    if (isQuantized)
      tied = followingRoundings(traced.trace, tied, tolerance);
    const std::vector<Trial> alone = trials;
    if (tied.before || tied.after) {
      runReference(tied);
      problem = compareAll(run.outputs);
      if (problem.empty() && !isQuantized)
        problem = compareClosely(run.outputs, tied, kReruns);
      if (problem.empty() || differsOnlyByFusion(run, traced, alone))
        return;
    }
    if (agreesWithSource(run))
      return;
    const std::string layer = diagnose(traced.trace, tied);
    refuse(runner.runtime.empty() ? problem : cat("in ", runner.runtime, ", ", problem),
           layer.empty() ? culprit.layer : layer);
  }

  /// Looks only at the trial that failed: on zeros, say, even wrong weights agree.
  std::string diagnose(Trace trace, const ExecutorOptions &tied) {
    std::vector<Observation> own = trace.vec();
    std::erase_if(own, [&](const Observation &seen) { return seen.call != culprit.trial; });
    auto replay = [&](const ExecutorOptions &recording) {
      bool isReached = false;
      ExecutorOptions hooks = tied;
      hooks.after = [&](Operation *op, Inputs results) {
        if (const auto &after = (isReached ? recording : tied).after)
          after(op, results);
      };
      Executor executor(reference, hooks);
      for (size_t i = 0; i <= culprit.trial; ++i) {
        isReached = i == culprit.trial;
        executor.run(trials[i].function, trials[i].inputs);
      }
    };
    return firstDifferingLayer(replay, own, tied, tolerance);
  }

  /// XNNPACK fuses float ops whose results nobody reads, so a traced run may take a later rounding
  /// or tie the other way. It may move the outputs about as far as following it did.
  bool differsOnlyByFusion(const RunResult &run, const RunResult &traced, ArrayRef<Trial> alone) {
    const llvm::SaveAndRestore keep(culprit);
    if (!traced.failure.empty() || !compareAll(traced.outputs).empty() ||
        !compareClosely(traced.outputs, running, 0).empty())
      return false;
    for (auto [got, followed, own] : llvm::zip(run.outputs, traced.outputs, alone)) {
      for (auto [fused, unfused, unfollowed] : llvm::zip(got, followed, own.outputs)) {
        const Tensor wanted = asFloats(unfused);
        Tolerance wider = tolerance;
        wider.atol += 4 * compare(asFloats(unfollowed), wanted, tolerance).error;
        if (!compare(asFloats(fused), wanted, wider).problem.empty())
          return false;
      }
    }
    return true;
  }

  static Tensor asFloats(const Tensor &x) { return isInteger(x.dtype()) ? x.cast(DType::F64) : x; }

  /// Tells which call it was, if that is not plain.
  [[nodiscard]] std::string describeInputs(size_t call) const {
    if (call == 0 || call >= trials.size() || trials[call].inputs.empty())
      return "";
    return "\n  that is on the inputs " +
           llvm::join(llvm::map_range(trials[call].inputs,
                                      [](const Tensor &input) { return cat(input.spec()); }),
                      ", ");
  }

  void gatherTrials() {
    for (const GivenArrays &run : readRuns(options.data, signaturesOf(reference)))
      addData(run);
    for (const auto &[signature, inputs] : options.inputs)
      trials.push_back({signatureOf(reference, signature), inputs});
    const bool hasData = !trials.empty();
    SmallVector<FuncOp> seeded;
    for (const FuncOp function : signaturesOf(reference)) {
      if (trialsOf(function).empty()) {
        addGenerated(function);
        seeded.push_back(function);
      }
    }
    // A second round shows whether state carries over.
    const bool isStateful = hasState(reference);
    if (isStateful)
      llvm::append_range(trials, std::vector(trials));
    try {
      if (hasData || isStateful)
        rerunInOrder(seeded);
    } catch (const Error &error) {
      LATHE_REQUIRE(!hasData || dynamic_cast<const Timeout *>(&error),
                    "the source model fails on the data: ", error.what());
      noteFault(error, hasData);
      trials.clear();
    }
    for (const FuncOp function : seeded)
      if (const std::vector<Trial> own = trialsOf(function); !own.empty() && outcome.reason.empty())
        outcome.reason = whyUntelling(own);
  }

  /// A generated trial was found on a fresh model, and may not suit the state that earlier runs
  /// leave. So probes are given up, and then sizes other than the first.
  void rerunInOrder(ArrayRef<FuncOp> seeded) try { runReference(running); } catch (const Error &) {
    const std::vector<Trial> all = trials;
    auto hasOtherSizes = [&](const Trial &trial) {
      const Trial &first = *std::ranges::find(all, trial.function, &Trial::function);
      return llvm::is_contained(seeded, trial.function) &&
             !std::ranges::equal(trial.inputs, first.inputs, {}, &Tensor::shape, &Tensor::shape);
    };
    if (std::erase_if(trials, [](const Trial &trial) { return trial.isProbe; }) == 0 &&
        std::erase_if(trials, hasOtherSizes) == 0)
      throw;
    rerunInOrder(seeded);
  }

  [[nodiscard]] std::vector<Trial> trialsOf(FuncOp function) const {
    std::vector<Trial> own = trials;
    std::erase_if(own, [&](const Trial &trial) { return trial.function != function; });
    return own;
  }

  void addData(const GivenArrays &run) {
    const NamedTensors &arrays = run.arrays;
    auto offered = llvm::filter_to_vector(signaturesOf(reference),
                                          [&](FuncOp f) { return offersInputs(f, arrays); });
    if (offered.empty())
      offered.push_back(signaturesOf(reference)[0]);
    for (const FuncOp function : offered)
      trials.push_back({function, within(run.name, [&] { return bindInputs(function, arrays); })});
  }

  void noteFault(const Error &error, bool onData) {
    outcome.reason = onData ? error.what()
                            : cat("the source model does not run on generated inputs (",
                                  error.what(), "); give real ones with --data");
  }

  void addGenerated(FuncOp function) {
    try {
      const std::vector<Trial> ordinary = generateTrials(function, running);
      llvm::append_range(trials, ordinary);
      llvm::append_range(trials, findProbes(ordinary, running));
    } catch (const Error &error) {
      noteFault(error, false);
    }
  }

  void runReference(const ExecutorOptions &hooks) {
    Executor executor(reference, hooks);
    for (Trial &trial : trials)
      trial.outputs = executor.run(trial.function, trial.inputs);
  }

  RunResult runCandidate(Runner &runner, bool traces) { return runOn(candidate, runner, traces); }

  /// The outputs come in the reference's order.
  RunResult runOn(ModuleOp module, Runner &runner, bool traces) {
    const bool bothHaveOne =
        signaturesOf(reference).size() == 1 && signaturesOf(module).size() == 1;
    std::vector<Call> calls;
    std::vector<Shape> outputPlaces;
    try {
      for (Trial &trial : trials) {
        FuncOp twin =
            bothHaveOne ? soleSignature(module) : signatureOf(module, trial.function.getName());
        Call &call = calls.emplace_back(Call{twin.getName().str()});
        const std::vector<Port> own = inputsOf(trial.function);
        const std::vector<Port> others = inputsOf(twin);
        for (auto [other, place] : llvm::zip(others, pairPorts(others, own, "inputs"))) {
          requireSizeToSuit(trial.inputs[place], own[place], other);
          call.inputs.push_back(trial.inputs[place]);
        }
        checkArguments(twin, call.inputs);
        outputPlaces.push_back(pairPorts(outputsOf(trial.function), outputsOf(twin), "outputs"));
      }
    } catch (const Error &error) {
      refuse(error.what(), "");
    }
    RunResult run = runner.run(calls, traces, timeLimit);
    for (auto [outputs, places] : llvm::zip(run.outputs, outputPlaces))
      outputs = llvm::map_to_vector<2>(places, [&](int64_t place) { return outputs[place]; });
    return run;
  }

  /// The first disagreement, or "".
  std::string compareAll(ArrayRef<Tensors> results) {
    outcome.maxError = 0;
    for (auto [trial, outputs] : llvm::zip(trials, results)) {
      for (auto [i, got, wanted] : llvm::enumerate(outputs, trial.outputs)) {
        const Difference difference =
            compare(got, wanted, toleranceOfOutput(trials, trial, i, tolerance));
        outcome.maxError = std::max(outcome.maxError, difference.error);
        if (!difference.problem.empty())
          return blame(trial, i, difference.problem);
      }
    }
    return "";
  }

  /// The first disagreement at an element's own scale, or "". One is given up to `reruns` chances
  /// to prove to be noise.
  std::string compareClosely(ArrayRef<Tensors> results, const ExecutorOptions &hooks,
                             unsigned reruns) {
    if (drawsNarrowFloats(reference))
      return "";
    std::map<std::pair<size_t, size_t>, Tensors> disturbed;
    auto firstProblem = [&]() -> std::string {
      for (auto [t, trial, outputs] : llvm::enumerate(trials, results))
        for (auto [i, got, wanted] : llvm::enumerate(outputs, trial.outputs))
          if (const std::string problem =
                  compareAtOwnScale(got, wanted, tolerance, disturbed[{t, i}]);
              !problem.empty())
            return blame(trial, i, problem);
      return "";
    };
    std::string problem = firstProblem();
    for (unsigned round = 0; round < reruns && !problem.empty(); ++round) {
      try {
        Executor executor(reference, withRoundingNoise(hooks, tolerance, round));
        for (auto [t, trial] : llvm::enumerate(trials))
          for (auto [i, output] : llvm::enumerate(executor.run(trial.function, trial.inputs)))
            disturbed[{t, i}].push_back(output);
      } catch (const Error &) {
        // Rounding alone can stop the model, so no element can be held closely.
        return "";
      }
      problem = firstProblem();
    }
    return problem;
  }

  std::string blame(const Trial &trial, size_t output, const std::string &problem) {
    FuncOp function = trial.function;
    Operation *last = function.front().back().getOperand(output).getDefiningOp();
    culprit = {static_cast<size_t>(&trial - trials.data()), last ? layerOf(last) : ""};
    return cat("the output ", quote(outputsOf(function)[output].name), " ", problem);
  }

  ModuleOp reference;
  ModuleOp candidate;
  const VerifyOptions &options;
  Tolerance tolerance;
  std::chrono::seconds timeLimit = 3 * kLoopTimeLimit;
  const ExecutorOptions running{.repeatsRandom = true, .loopTimeLimit = kLoopTimeLimit};
  std::vector<Trial> trials;
  Verification outcome;
  /// Where the last disagreement was, and the layer of that output.
  struct {
    size_t trial = 0;
    StringRef layer;
  } culprit;
};

} // namespace

Verification verify(ModuleOp reference, const Candidate &candidate, const VerifyOptions &options,
                    const Bytes &sourceFile) {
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
  auto runners = runnersFor(candidate, options.runner);
  Verifier verifier(reference, candidate.module, options);
  try {
    for (const auto &runner : llvm::drop_begin(runners))
      verifier.requireToRun(*runner);
    if (!runners[0]->runtime.empty() && !sourceFile.view.empty())
      verifier.source = candidate.target->runner(sourceFile, options.runner);
    return verifier.check(*runners[0]);
  } catch (const UnusableLibrary &error) {
    if (!options.runner.empty())
      throw;
    mlir::emitWarning(mlir::UnknownLoc::get(reference.getContext()), error.what());
    verifier.source.reset();
    return verifier.check(*runnersFor(candidate, kInterpreter)[0]);
  }
}

} // namespace lathe
