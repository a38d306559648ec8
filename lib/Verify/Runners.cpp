#include "Verify/Runners.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Runtime/Jit/Jit.h"
#include "Runtime/Runner.h"
#include "Transforms/Passes.h"

namespace lathe {
namespace {

using std::chrono::seconds;

RunResult runEach(ArrayRef<Call> calls, function_ref<Tensors(const Call &)> run) {
  RunResult outcome;
  try {
    for (const Call &call : calls)
      outcome.outputs.push_back(run(call));
  } catch (const Error &error) {
    outcome.failure = error.what();
  }
  return outcome;
}

class InterpreterRunner : public Runner {
public:
  explicit InterpreterRunner(ModuleOp module) : Runner(kInterpreter), module(module) {}

  RunResult run(ArrayRef<Call> calls, bool traces, seconds limit) override {
    std::vector<Observation> trace;
    size_t bytes = 0;
    size_t started = 0;
    auto record = [&](Operation *op, StringRef variable, const Tensor &value) {
      if ((bytes += value.raw().size() + sizeof(Observation)) < kTraceBytes)
        trace.push_back({layerOfTensor(nn::layerOf(op)).str(), variable.str(), value, started - 1});
    };
    nn::ExecutorOptions options{.repeatsRandom = true, .loopTimeLimit = limit};
    if (traces) {
      options.before = [&](Operation *op, MutableArrayRef<Tensor> operands) {
        if (auto write = dyn_cast<nn::AssignVariableOp>(op))
          record(op, write.getVariable(), operands[0]);
      };
      options.after = [&](Operation *op, nn::Inputs results) {
        for (const Tensor &result : results)
          record(op, "", result);
      };
    }
    nn::Executor executor(module, options);
    RunResult outcome = runEach(calls, [&](const Call &call) {
      ++started;
      return executor.run(nn::signatureOf(module, call.signature), call.inputs);
    });
    outcome.trace = std::move(trace);
    return outcome;
  }

private:
  ModuleOp module;
};

class SessionRunner : public Runner {
public:
  explicit SessionRunner(ModuleOp module)
      : Runner(kSession), interpreter(module), program(nn::optimizedForSession(module.clone())) {}

  /// A session keeps no inner tensors, and the interpreter has the same kernels.
  RunResult run(ArrayRef<Call> calls, bool traces, seconds limit) override {
    if (traces)
      return interpreter.run(calls, traces, limit);
    nn::Runner runner(jit::compile);
    return runEach(calls, [&](const Call &call) {
      const nn::Inputs results =
          runner.run(program, nn::signatureOf(program.module(), call.signature),
                     llvm::to_vector(llvm::make_pointer_range(call.inputs)),
                     {std::chrono::steady_clock::now() + limit});
      return llvm::map_to_vector<2>(results, [](const Tensor &t) { return nn::detached(t); });
    });
  }

private:
  InterpreterRunner interpreter;
  nn::Program program;
};

} // namespace

SmallVector<std::unique_ptr<Runner>, 2> runnersFor(const Candidate &candidate, StringRef choice) {
  ModuleOp module = candidate.module;
  std::unique_ptr<Runner> chosen;
  if (choice == kSession)
    chosen = std::make_unique<SessionRunner>(module);
  else if (choice != kInterpreter && candidate.target)
    chosen = candidate.target->runner(candidate.file, choice);
  if (!chosen && namesRuntime(choice))
    misuse("LiteRT runs only .tflite files; give --verify-with builtin");
  // Only the interpreter can draw the numbers that the reference drew.
  const bool isRandom =
      module.walk([](nn::RandomOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  SmallVector<std::unique_ptr<Runner>, 2> runners;
  if (isRandom || !chosen)
    runners.push_back(std::make_unique<InterpreterRunner>(module));
  if (chosen)
    runners.push_back(std::move(chosen));
  return runners;
}

} // namespace lathe
