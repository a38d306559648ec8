// A function, for inputs of one set of shapes, as a list of tasks on one arena.
#pragma once

#include "Kernels/Task.h"

#include <chrono>
#include <deque>

namespace lathe::nn {

/// One call of a kernel.
struct Event {
  std::string layer;
  std::string op;
  std::chrono::nanoseconds start;
  std::chrono::nanoseconds duration;
};

struct RunControl {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::vector<Event> *events = nullptr;
};

/// Where elements will be when the plan runs.
struct Place {
  enum class Kind : uint8_t { Fixed, Buffer, Input };
  Kind kind = Kind::Fixed;
  size_t index = 0;
  /// Null for no operand at all.
  const char *fixed = nullptr;
  int64_t offset = 0;

  [[nodiscard]] Place after(int64_t bytes) const { return {kind, index, fixed, offset + bytes}; }
  bool operator==(const Place &) const = default;
};

struct Plan {
  /// A part of the arena, which is in use from one step to another.
  struct Buffer {
    size_t bytes = 0;
    size_t first = SIZE_MAX;
    size_t last = 0;
    size_t offset = 0;
    /// If set, it is there and not in the arena.
    char *outside = nullptr;
  };

  /// A buffer that is the memory of a variable, or else of an input that is also an output.
  struct Resident {
    size_t buffer;
    size_t input = 0;
    std::string variable;
    Spec spec;
    bool isWritten = true;
  };

  struct Step {
    /// A step without a task goes on at `target`, unless it has a place and the bool there is true.
    kernels::Task task;
    size_t firstPlace = 0;
    size_t target = 0;
    bool isConditional = false;
    std::string layer;
    std::string op;
  };

  struct Output {
    Spec spec;
    Place place;
    /// Set instead if the shape is known only at run time.
    const Tensor *box = nullptr;
  };

  /// Gives each buffer its offset, so that those in use at once do not overlap.
  void layOut();
  /// Says where a resident is for the next runs.
  void settle(const Resident &resident, const char *memory);
  /// `arena` has `arenaBytes` or more. False if the deadline passed. An error names its layer.
  bool run(char *arena, ArrayRef<const Tensor *> arguments, const RunControl &control);

  std::vector<Buffer> buffers;
  std::vector<Resident> residents;
  std::vector<Step> steps;
  std::vector<Place> places;
  /// Tensors that cannot be in the arena: strings, lists, and those whose shapes depend on data.
  std::deque<Tensor> boxes;
  /// For each argument, its box or null.
  std::vector<Tensor *> argumentBoxes;
  std::vector<Output> outputs;
  /// What the fixed places point into.
  std::vector<Tensor> constants;
  size_t arenaBytes = 0;
  /// Those of the last run.
  std::vector<Tensor> results;

private:
  void bind(char *arena);

  std::optional<char *> boundArena;
  std::vector<char *> addresses;
  std::vector<size_t> inputPlaces;
};

/// A tensor over memory that outlives it.
Tensor borrowed(const Spec &spec, const char *data);
bool isBorrowed(const Tensor &tensor);
/// A copy that shares nothing with `tensor`.
Tensor detached(const Tensor &tensor);
/// `tensor`, or a copy if it is borrowed.
inline Tensor owned(const Tensor &tensor) { return isBorrowed(tensor) ? detached(tensor) : tensor; }

} // namespace lathe::nn
