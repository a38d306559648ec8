#pragma once

#include "NN/Execute/Executor.h"
#include "NN/Execute/Program.h"

namespace lathe::nn {

/// One call of a kernel.
struct Event {
  std::string layer;
  std::string op;
  std::chrono::nanoseconds start;
  std::chrono::nanoseconds duration;
};

struct RunControl {
  /// Past it, the run throws Timeout.
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::vector<Event> *events = nullptr;
};

/// Runs functions many times, and holds their variables from run to run.
class Runner {
public:
  explicit Runner(ClusterCompiler compiler);
  ~Runner();

  /// The results are valid until the next run.
  Inputs run(Program &program, FuncOp function, ArrayRef<const Tensor *> arguments,
             const RunControl &control);

private:
  struct State;
  std::unique_ptr<State> state;
};

/// A copy that shares nothing with `tensor`.
Tensor detached(const Tensor &tensor);

} // namespace lathe::nn
