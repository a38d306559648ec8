#include "Data/Inputs.h"
#include "Pipeline/LoadForSession.h"
#include "Pipeline/Overwrite.h"
#include "Report/Trace.h"
#include "Runtime/Jit/Jit.h"
#include "Runtime/Runner.h"
#include "Support/Parallel.h"
#include "Tensor/Numpy.h"
#include "Verify/Samples.h"
#include "lathe/Printing.h"
#include "lathe/Verb.h"
#include "llvm/Support/Format.h"

namespace lathe::cli {
namespace {

double secondsOf(function_ref<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double medianOf(std::vector<double> values) {
  llvm::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

struct LayerTime {
  std::string layer;
  std::string op;
  int64_t calls;
  double seconds;
};

/// The median time of each layer in several runs, slowest first.
std::vector<LayerTime> timesByLayer(ArrayRef<std::vector<nn::Event>> runs) {
  struct Tally {
    int64_t calls = 0;
    std::vector<double> seconds;
  };
  std::map<std::pair<std::string, std::string>, Tally> tallies;
  for (auto [run, events] : llvm::enumerate(runs)) {
    for (const nn::Event &event : events) {
      Tally &tally = tallies[{event.layer, event.op}];
      tally.calls += run == 0;
      tally.seconds.resize(runs.size());
      tally.seconds[run] += std::chrono::duration<double>(event.duration).count();
    }
  }
  std::vector<LayerTime> times;
  for (const auto &[key, tally] : tallies)
    times.push_back({key.first, key.second, tally.calls, medianOf(tally.seconds)});
  std::ranges::sort(times, std::greater(), &LayerTime::seconds);
  return times;
}

std::string milliseconds(double seconds) { return brief(1000 * seconds) + " ms"; }

class Bench : public Verb {
public:
  Bench() : Verb("bench", "Time a model, layer by layer") {
    flags = {
        modelFlag(path),
        textFlag("--data", "FILE", "An .npz file of inputs (default: seeded inputs)", dataFile),
        countFlag(
            "--runs", "How many runs to time (default: as many as take a second)",
            [this](int64_t count) { runs = count; }, 1),
        textFlag("--trace", "FILE", "Write one run as a Chrome trace", traceFile),
        noJitFlag(usesJit)};
    llvm::append_range(flags, flagsOf(selection));
  }

  void run(bool printsJson) override {
    std::vector<std::string> read = selection.opLibraries;
    read.push_back(dataFile);
    refuseToOverwrite(traceFile, path, read);
    std::optional<AtomicFile> trace;
    if (!traceFile.empty())
      trace.emplace(traceFile);
    std::optional<ServedModel> model;
    loadSeconds = secondsOf([&] { model.emplace(path, selection); });
    printWarnings(model->workspace.warnings);
    const FuncOp function = soleSignature(model->program.module());
    const Tensors inputs = inputsFor(function);
    const auto arguments = llvm::to_vector(llvm::make_pointer_range(inputs));
    nn::Runner runner(usesJit ? jit::compile : nullptr);
    auto timeRun = [&](std::vector<nn::Event> *events) {
      return secondsOf(
          [&] { (void)runner.run(model->program, function, arguments, {{}, events}); });
    };

    firstSeconds = timeRun(nullptr);
    for (double total = 0; runs ? seconds.size() < *runs : total < 1; total += seconds.back())
      seconds.push_back(timeRun(nullptr));
    // Apart from the timed runs, as reading the clock slows small kernels.
    std::vector<std::vector<nn::Event>> profiles(std::min<size_t>(seconds.size(), 9));
    for (std::vector<nn::Event> &events : profiles)
      timeRun(&events);
    layers = timesByLayer(profiles);
    SmallVector<AtomicFile *> files;
    if (trace) {
      trace->writeAt(0, chromeTrace(profiles.back()));
      files.push_back(&*trace);
    }
    commit(files, [&] { printsJson ? printJson() : printText(); });
  }

private:
  Tensors inputsFor(FuncOp function) {
    if (!dataFile.empty()) {
      const NamedTensors arrays = readInputs(dataFile, function);
      return within(quote(dataFile), [&] { return bindInputs(function, arrays); });
    }
    return within("give inputs with --data", [&] {
      return generateTrials(function, {.loopTimeLimit = std::chrono::seconds(10)})[0].inputs;
    });
  }

  void printJson() const {
    json::Array list;
    for (const auto &[layer, op, calls, time] : layers)
      list.push_back(json::Object{
          {"layer", asText(layer)}, {"op", asText(op)}, {"calls", calls}, {"seconds", time}});
    print(json::Object{{"runs", seconds.size()},
                       {"threads", threadCount()},
                       {"load_seconds", loadSeconds},
                       {"first_run_seconds", firstSeconds},
                       {"median_seconds", medianOf(seconds)},
                       {"min_seconds", *std::ranges::min_element(seconds)},
                       {"clusters_compiled", jit::counts().compiled},
                       {"clusters_cached", jit::counts().cached},
                       {"layers", std::move(list)}});
  }

  void printText() const {
    constexpr size_t kShown = 10;
    llvm::outs() << "median " << milliseconds(medianOf(seconds)) << ", fastest "
                 << milliseconds(*std::ranges::min_element(seconds)) << ", in "
                 << counted(seconds.size(), "run") << " on " << counted(threadCount(), "thread")
                 << "\nloading took " << milliseconds(loadSeconds) << ", and the first run "
                 << milliseconds(firstSeconds) << "\n";
    double total = 0;
    for (const LayerTime &time : layers)
      total += time.seconds;
    for (const LayerTime &time : ArrayRef(layers).take_front(kShown))
      llvm::outs() << llvm::format("%5.1f%%", 100 * time.seconds / total)
                   << llvm::right_justify(milliseconds(time.seconds), 13) << "  " << time.op
                   << " in " << quote(time.layer) << "\n";
    if (layers.size() > kShown)
      llvm::outs() << "and " << layers.size() - kShown << " more; --json lists all\n";
  }

  std::string path;
  nn::Selection selection;
  std::string dataFile;
  std::string traceFile;
  std::optional<int64_t> runs;
  bool usesJit = true;

  double loadSeconds = 0;
  double firstSeconds = 0;
  std::vector<double> seconds;
  std::vector<LayerTime> layers;
};

} // namespace

std::unique_ptr<Verb> benchVerb() { return std::make_unique<Bench>(); }

} // namespace lathe::cli
