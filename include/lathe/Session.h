#pragma once

#include "lathe/Model.h"

#include <chrono>

namespace lathe::api {
class SessionState;
} // namespace lathe::api

namespace lathe::v1 {

/// Where the time of one run went.
struct Profile {
  /// One call of a kernel.
  struct Event {
    /// The name of the source's layer.
    std::string layer;
    /// What the kernel did, such as "conv + add".
    std::string op;
    /// From the start of the run.
    std::chrono::nanoseconds start;
    std::chrono::nanoseconds duration;
  };
  std::vector<Event> events;

  /// JSON for chrome://tracing and Perfetto.
  [[nodiscard]] std::string chromeTrace() const;
};

struct RunOptions {
  /// Empty for the only signature, or else "serving_default".
  std::string signature;
  /// 0 for one per core. Results do not depend on it.
  unsigned threads = 0;
  /// Checked between kernels. Variables keep what a stopped run had written.
  std::optional<std::chrono::steady_clock::time_point> deadline;
  /// Replaced by each run that succeeds, before its results are ready.
  Profile *profile = nullptr;
};

/// Runs a model, and holds its variables from run to run. Sessions share their model's weights and
/// may run at the same time. Any thread may call one session; its runs take turns.
class Session {
public:
  /// The only option is the switch no-jit.
  static Result<Session> create(const Model &model, const Options &options = {});

  Session(Session &&) noexcept;
  Session &operator=(Session &&) noexcept;
  /// Waits for the pending runs.
  ~Session();

  /// Takes all of a signature's inputs, and gives all its outputs.
  Result<NamedTensors> run(const NamedTensors &inputs, const RunOptions &options = {});

  /// The same in the signature's order. An output that already has the right dtype and shape is
  /// overwritten, and any other is replaced; so a run like the last one allocates nothing.
  Result<void> runInto(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       const RunOptions &options = {});

  /// Computes `fetches` from `feeds`. Each name is an input, an output or a layer ("split:1") of
  /// the signature. The first use of a set of layers reads the model's files again.
  Result<NamedTensors> fetch(const NamedTensors &feeds, const std::vector<std::string> &fetches,
                             const RunOptions &options = {});

  /// As run(), but returns at once. The run starts when its inputs are ready and the session's
  /// earlier runs have ended. If an input resolves to an error, so do the outputs.
  Result<NamedHandles> runAsync(const NamedHandles &inputs, const RunOptions &options = {});

private:
  explicit Session(std::unique_ptr<api::SessionState> state);
  std::unique_ptr<api::SessionState> state;
};

} // namespace lathe::v1
