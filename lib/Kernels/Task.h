// A task is a kernel whose shapes are settled. All that can be worked out from them has been, so a
// task that runs allocates nothing. A function that gives a Tensor makes a task and runs it once.
#pragma once

#include "Tensor/Tensor.h"

#include <functional>

namespace lathe::kernels {

/// How an operand's elements lie in memory, from its first.
struct View {
  View() = default;
  /// Dense and row-major.
  View(DType dtype, Dims shape) : dtype(dtype), shape(shape), strides(stridesOf(shape)) {}
  View(DType dtype, Dims shape, Dims strides) : dtype(dtype), shape(shape), strides(strides) {}
  View(const Tensor &tensor) : View(tensor.dtype(), tensor.shape()) {}

  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(shape.size()); }
  [[nodiscard]] int64_t dim(int64_t axis) const { return shape[resolveAxis(axis, rank())]; }
  [[nodiscard]] int64_t size() const { return elementCount(shape); }
  [[nodiscard]] size_t bytes() const;
  [[nodiscard]] bool isDense() const;
  [[nodiscard]] View dense() const { return {dtype, shape}; }
  [[nodiscard]] View broadcastTo(Dims to) const;
  [[nodiscard]] View transposed(Dims order) const;
  [[nodiscard]] View withLastAxesSwapped() const;
  /// The same elements in the same order under another shape, if strides can say that.
  [[nodiscard]] std::optional<View> reshaped(Dims to) const;
  /// How many bytes from the first element the one at `index` lies.
  [[nodiscard]] int64_t offsetOf(Dims index) const;
  bool operator==(const View &) const = default;

  DType dtype = DType::F32;
  Shape shape;
  /// In elements.
  Shape strides;
};

/// Where a task's operands are, then its results, then its workspace.
class Addresses {
public:
  Addresses(char *const *list) : list(list) {}

  template <typename T = char>
  [[nodiscard]] T *get(size_t index) const {
    return reinterpret_cast<T *>(list[index]);
  }

private:
  char *const *list;
};

/// Unless its maker says otherwise, operands and results are dense, and results overlap nothing.
/// One thread at a time may run it.
struct Task {
  std::function<void(Addresses)> run;
  /// The bytes of its workspace.
  size_t workspace = 0;

  /// A maker that does not cover a case gives no task.
  explicit operator bool() const { return run != nullptr; }
  void operator()(std::initializer_list<const void *> addresses) const;
};

/// An absent operand has a null address.
Tensor runOnce(const Task &task, ArrayRef<Tensor> operands, DType dtype, Dims shape);

/// `bytes`, rounded up so that what follows them is aligned for any vector.
constexpr size_t aligned(size_t bytes) { return (bytes + 63) / 64 * 64; }

} // namespace lathe::kernels
