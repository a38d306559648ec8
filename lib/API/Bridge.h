// Between the public classes, in lathe::v1, and the library's own, in lathe.
#pragma once

#include "Interpreter/Executor.h"
#include "Support/Flags.h"
#include "lathe/Model.h"

#include <future>

namespace lathe::api {

struct TensorState {
  Tensor tensor;
};

struct HandleState {
  std::shared_future<v1::Result<std::vector<v1::Tensor>>> run;
  /// Which of the run's results this is.
  size_t index;
};

/// The private parts of the public classes.
struct Access {
  template <typename Public>
  static auto &stateOf(Public &object) {
    return object.state;
  }
};

v1::Tensor toPublic(Tensor tensor);
/// No tensor for no tensor.
const Tensor &fromPublic(const v1::Tensor &tensor);

void setFlags(const Flags &flags, const v1::Options &options);

/// The exception in flight, as a value.
v1::Error currentError();

/// Runs `work`, and turns what it throws into an error.
template <typename Work>
auto guarded(Work &&work) -> v1::Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>)
      return work(), v1::Result<void>();
    else
      return work();
  } catch (...) {
    return currentError();
  }
}

} // namespace lathe::api
