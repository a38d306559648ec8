#include "Verify/Runner.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Pipeline/LoadForSession.h"
#include "Runtime/Jit/Jit.h"
#include "Runtime/Runner.h"
#include "Support/Flags.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Runtime/Library.h"

#include <fstream>
#include <sys/resource.h>
#include <unistd.h>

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
      if ((bytes += value.raw().size() + sizeof(Observation)) < tfl::kTraceBytes)
        trace.push_back(
            {tfl::layerOfTensor(nn::layerOf(op)).str(), variable.str(), value, started - 1});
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
      : Runner(kSession), interpreter(module), program(optimizedToServe(module.clone())) {}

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

class LiteRtRunner : public Runner {
public:
  LiteRtRunner(std::string library, const Candidate &candidate)
      : Runner(kLiteRt), liteRt{std::move(library), candidate.usesXnnpack}, file(candidate.tflite) {
  }

  RunResult run(ArrayRef<Call> calls, bool traces, seconds limit) override {
    RunResult outcome = liteRt.run(file, calls, traces, limit);
    if (outcome.failure.empty())
      return outcome;
    if (!traces && outcome.outputs.empty())
      if (const std::string defect = liteRt.defect(); !defect.empty())
        throw UnusableLibrary(
            cat(quote(liteRt.library), " is no LiteRT that lathe can use: ", defect));
    outcome.failure.insert(0, "LiteRT fails: ");
    return outcome;
  }

private:
  tfl::LiteRt liteRt;
  Bytes file;
};

bool namesLiteRt(StringRef choice) {
  return !choice.empty() && choice != kInterpreter && choice != kSession;
}

/// LiteRT holds the weights twice, and more if it expands them. The interpreter holds one layer's.
bool fitsInMemory(const Bytes &file) {
  auto memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS})
    if (rlimit limit{}; getrlimit(resource, &limit) == 0)
      memory = std::min<uint64_t>(memory, limit.rlim_cur);
  if (uint64_t allowed = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> allowed)
    memory = std::min(memory, allowed);
  return file.view.size() < memory / 4;
}

std::string libraryFor(StringRef choice) {
  std::error_code ignored;
  return choice.empty() || choice == kLiteRt
             ? tfl::findLiteRt()
             : std::filesystem::absolute(choice.str(), ignored).string();
}

} // namespace

StringRef describeRunner(StringRef name) {
  if (name == kLiteRt)
    return "in LiteRT";
  return name == kSession ? "in a session" : "in the builtin interpreter";
}

void requireRunner(StringRef choice) {
  std::error_code ignored;
  if (!namesLiteRt(choice) || std::filesystem::is_regular_file(libraryFor(choice), ignored))
    return;
  LATHE_REQUIRE(choice == kLiteRt, "there is no file ", quote(choice),
                "; --verify-with takes litert, builtin, session or the path of libLiteRt.so");
  fail("LiteRT's library, libLiteRt.so, was not found; run 'pip install ai-edge-litert', or give "
       "its path to --verify-with");
}

SmallVector<std::unique_ptr<Runner>, 2> runnersFor(const Candidate &candidate, StringRef choice) {
  ModuleOp module = candidate.module;
  if (namesLiteRt(choice) && candidate.tflite.view.empty())
    misuse("LiteRT runs only .tflite files; give --verify-with builtin");
  // Only the interpreter can draw the numbers that the reference drew.
  const bool isRandom =
      module.walk([](nn::RandomOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  SmallVector<std::unique_ptr<Runner>, 2> runners;
  if (choice == kSession)
    runners.push_back(std::make_unique<SessionRunner>(module));
  else if (namesLiteRt(choice) ||
           (choice.empty() && candidate.isForLiteRt && !candidate.tflite.view.empty() &&
            fitsInMemory(candidate.tflite)))
    if (std::string library = libraryFor(choice); !library.empty())
      runners.push_back(std::make_unique<LiteRtRunner>(std::move(library), candidate));
  if (isRandom || runners.empty())
    runners.insert(runners.begin(), std::make_unique<InterpreterRunner>(module));
  return runners;
}

} // namespace lathe
