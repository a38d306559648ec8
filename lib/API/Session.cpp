#include "lathe/Session.h"

#include "API/ModelState.h"
#include "Report/Trace.h"
#include "Runtime/Jit/Jit.h"
#include "Runtime/Runner.h"
#include "Support/Fork.h"
#include "Support/Parallel.h"
#include "Support/Suggest.h"
#include "llvm/Support/BuryPointer.h"

#include <condition_variable>
#include <deque>
#include <set>

namespace lathe::api {
namespace {

std::vector<std::string> namesOf(const std::vector<v1::Port> &ports) {
  std::vector<std::string> names;
  for (const v1::Port &port : ports)
    names.push_back(port.name);
  return names;
}

template <typename Value>
std::vector<Value> inOrder(const v1::Signature &signature,
                           const std::map<std::string, Value> &given) {
  const std::vector<std::string> names = namesOf(signature.inputs);
  for (const auto &[name, value] : given)
    if (!llvm::is_contained(names, name))
      misuse(cat("there is no input ", quote(name), "; the inputs are ", quoteAll(names),
                 suggestion(name, names)));
  std::vector<Value> values;
  for (const std::string &name : names) {
    if (!given.contains(name))
      misuse(cat("the input ", quote(name), " is missing"));
    values.push_back(given.at(name));
  }
  return values;
}

/// Runs jobs in order on a thread of its own, which starts with the first.
class Queue {
public:
  ~Queue() {
    if (!thread.joinable())
      return;
    push(nullptr);
    thread.join();
  }

  void push(std::function<void()> job) {
    const std::lock_guard guard(lock);
    if (!thread.joinable())
      thread = std::thread([this] { serve(); });
    jobs.push_back(std::move(job));
    ++pushed;
    changed.notify_all();
  }

  /// Waits for the jobs that were pushed so far.
  void drain() {
    std::unique_lock guard(lock);
    changed.wait(guard, [this, wanted = pushed] { return ended >= wanted; });
  }

private:
  void serve() {
    for (std::unique_lock guard(lock);; ++ended, changed.notify_all()) {
      changed.wait(guard, [this] { return !jobs.empty(); });
      std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      if (!job)
        return;
      guard.unlock();
      std::exchange(job, nullptr)();
      guard.lock();
    }
  }

  std::mutex lock;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  uint64_t pushed = 0;
  uint64_t ended = 0;
  std::thread thread;
};

} // namespace

class SessionState {
public:
  SessionState(std::shared_ptr<ModelState> model, bool usesJit)
      : model(std::move(model)), compiler(usesJit ? jit::compile : nullptr) {}

  ~SessionState() { mendAfterFork(); }

  /// A child cannot use, or even destroy, what a thread of its parent was in the middle of.
  void mendAfterFork() {
    if (forks.exchange(forkCount()) == forkCount())
      return;
    llvm::BuryPointer(std::exchange(jobs, std::make_unique<Queue>()));
    if (!live->turn.isAbandoned())
      return;
    lostVariables = model->entry(model->signatures()[0].key).program->hasVariables();
    llvm::BuryPointer(std::exchange(live, std::make_unique<Live>(compiler)));
  }

  Queue &queue() {
    mendAfterFork();
    return *jobs;
  }

  void run(const Entry &entry, std::span<const v1::Tensor> inputs, std::span<v1::Tensor> outputs,
           const v1::RunOptions &options) {
    const v1::Signature &signature = *entry.signature;
    checkCounts(signature, inputs.size(), outputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      if (!inputs[i])
        misuse(cat("the input ", quote(signature.inputs[i].name), " is no tensor"));
    LATHE_REQUIRE(!lostVariables, "this process was forked during a run, so the session's "
                                  "variables are in no known state; make a new session");
    auto &[turn, runner, arguments, targets] = *live;
    const std::lock_guard guard(turn);
    const ThreadLimit limit(options.threads);
    arguments.clear();
    for (const v1::Tensor &input : inputs)
      arguments.push_back(&fromPublic(input));
    targets.clear();
    for (const v1::Tensor &output : outputs)
      targets.push_back(&fromPublic(output));
    std::vector<nn::Event> events;
    const nn::Inputs results =
        runner.run(*entry.program, entry.function, arguments,
                   {options.deadline, options.profile ? &events : nullptr}, targets);
    for (auto [output, result] : llvm::zip(outputs, results)) {
      const Tensor &old = fromPublic(output);
      if (!old || !isNumeric(old.dtype()) || old.dtype() != result.dtype() ||
          old.shape() != result.shape())
        output = toPublic(nn::detached(result));
      else if (old.data<char>() != result.data<char>())
        std::copy_n(result.data<char>(), result.raw().size(), static_cast<char *>(output.data()));
    }
    if (!options.profile)
      return;
    options.profile->events.clear();
    for (const auto &[layer, op, start, duration] : events)
      options.profile->events.push_back({layer, op, start, duration});
  }

  v1::NamedTensors runNamed(const Entry &entry, const v1::NamedTensors &inputs,
                            const v1::RunOptions &options) {
    std::vector<v1::Tensor> outputs(entry.signature->outputs.size());
    queue().drain();
    run(entry, inOrder(*entry.signature, inputs), outputs, options);
    v1::NamedTensors named;
    for (auto [port, tensor] : llvm::zip(entry.signature->outputs, outputs))
      named[port.name] = tensor;
    return named;
  }

  v1::Result<std::vector<v1::Tensor>> runWhenReady(const Entry &entry,
                                                   const std::vector<v1::TensorHandle> &handles,
                                                   const v1::RunOptions &options) try {
    std::vector<v1::Tensor> inputs;
    for (const v1::TensorHandle &handle : handles) {
      const v1::Result<v1::Tensor> input = handle.resolve();
      if (!input)
        return input.error();
      inputs.push_back(*input);
    }
    std::vector<v1::Tensor> outputs(entry.signature->outputs.size());
    run(entry, inputs, outputs, options);
    return outputs;
  } catch (...) {
    return currentError();
  }

  const std::shared_ptr<ModelState> model;

private:
  struct Live {
    explicit Live(nn::ClusterCompiler compiler) : runner(compiler) {}

    Mutex turn;
    nn::Runner runner;
    std::vector<const Tensor *> arguments, targets;
  };

  const nn::ClusterCompiler compiler;
  std::atomic<uint32_t> forks = forkCount();
  bool lostVariables = false;
  std::unique_ptr<Live> live = std::make_unique<Live>(compiler);
  /// Last, so that its jobs end before anything else does.
  std::unique_ptr<Queue> jobs = std::make_unique<Queue>();
};

} // namespace lathe::api

namespace lathe::v1 {

using api::guarded;

std::string Profile::chromeTrace() const {
  std::vector<nn::Event> own;
  for (const auto &[layer, op, start, duration] : events)
    own.push_back({layer, op, start, duration});
  return lathe::chromeTrace(own);
}

Session::Session(std::unique_ptr<api::SessionState> state) : state(std::move(state)) {}
Session::Session(Session &&) noexcept = default;
Session &Session::operator=(Session &&) noexcept = default;
Session::~Session() = default;

Result<Session> Session::create(const Model &model, const Options &options) {
  return guarded([&] {
    bool usesJit = true;
    api::setFlags({noJitFlag(usesJit)}, options);
    return Session(std::make_unique<api::SessionState>(api::Access::stateOf(model), usesJit));
  });
}

Result<NamedTensors> Session::run(const NamedTensors &inputs, const RunOptions &options) {
  return guarded(
      [&] { return state->runNamed(state->model->entry(options.signature), inputs, options); });
}

Result<void> Session::runInto(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                              const RunOptions &options) {
  return guarded([&] {
    state->queue().drain();
    state->run(state->model->entry(options.signature), inputs, outputs, options);
  });
}

Result<NamedTensors> Session::fetch(const NamedTensors &feeds,
                                    const std::vector<std::string> &fetches,
                                    const RunOptions &options) {
  return guarded([&] {
    if (fetches.empty())
      misuse("there is nothing to fetch");
    const std::set<std::string> wanted(fetches.begin(), fetches.end());
    const auto fed = llvm::make_first_range(feeds);
    api::Entry entry = state->model->entry(options.signature);
    const std::vector<std::string> inputs = api::namesOf(entry.signature->inputs);
    const std::vector<std::string> outputs = api::namesOf(entry.signature->outputs);
    const bool isWhole =
        std::is_permutation(inputs.begin(), inputs.end(), fed.begin(), fed.end()) &&
        llvm::all_of(wanted, [&](const auto &name) { return llvm::is_contained(outputs, name); });
    if (!isWhole)
      entry = state->model->cut(entry, {fed.begin(), fed.end()}, {wanted.begin(), wanted.end()});
    NamedTensors results = state->runNamed(entry, feeds, options);
    std::erase_if(results, [&](const auto &result) { return !wanted.contains(result.first); });
    return results;
  });
}

Result<NamedHandles> Session::runAsync(const NamedHandles &inputs, const RunOptions &options) {
  return guarded([&] {
    const api::Entry entry = state->model->entry(options.signature);
    const auto promise = std::make_shared<std::promise<Result<std::vector<Tensor>>>>();
    const std::shared_future run = promise->get_future().share();
    NamedHandles outputs;
    for (auto [index, port] : llvm::enumerate(entry.signature->outputs))
      *api::Access::stateOf(outputs.emplace(port.name, Tensor()).first->second) = {run, index};
    state->queue().push([session = state.get(), entry, promise, options,
                         handles = api::inOrder(*entry.signature, inputs)] {
      promise->set_value(session->runWhenReady(entry, handles, options));
    });
    return outputs;
  });
}

} // namespace lathe::v1
