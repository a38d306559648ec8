#pragma once

#include "lathe/Result.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>

namespace lathe::api {
struct TensorState;
struct HandleState;
} // namespace lathe::api

namespace lathe::v1 {

// clang-format off
enum class DType {
  Bool, Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64,
  Float16, BFloat16, Float32, Float64, Complex64, Complex128, String,
};
// clang-format on

/// NumPy's name, such as "float32".
const char *nameOf(DType dtype);

using Shape = std::vector<int64_t>;

/// A dense row-major array. Copies share the elements.
class Tensor {
public:
  /// No tensor: false as a bool, with no sizes and no elements.
  Tensor() = default;

  static Result<Tensor> zeros(DType dtype, const Shape &shape);
  static Result<Tensor> copy(DType dtype, const Shape &shape, const void *data, size_t byteCount);
  /// Uses `data` in place. It must be aligned for the dtype, and stay valid until `deleter` is
  /// called: once, on the thread that drops the last copy, and never if an error is returned.
  static Result<Tensor> borrow(DType dtype, const Shape &shape, void *data, size_t byteCount,
                               std::function<void()> deleter = {});
  /// Strings are any bytes.
  static Result<Tensor> ofStrings(const Shape &shape, std::vector<std::string> strings);

  explicit operator bool() const { return state != nullptr; }
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] std::span<const int64_t> shape() const;
  [[nodiscard]] size_t elementCount() const;
  /// 0 for strings.
  [[nodiscard]] size_t byteCount() const;
  /// Null for strings.
  [[nodiscard]] void *data() const;
  /// Empty unless the dtype is String.
  [[nodiscard]] std::span<const std::string_view> strings() const;

private:
  friend api::Access;
  std::shared_ptr<api::TensorState> state;
};

using NamedTensors = std::map<std::string, Tensor>;

/// A result that may still be pending. Copies share it, and any thread may wait for it.
class TensorHandle {
public:
  /// One that is ready.
  TensorHandle(Tensor tensor);

  [[nodiscard]] bool isReady() const;
  /// Waits for the tensor, or for the error of the run that was to make it.
  Result<Tensor> resolve() const;

private:
  friend api::Access;
  std::shared_ptr<api::HandleState> state;
};

using NamedHandles = std::map<std::string, TensorHandle>;

} // namespace lathe::v1
