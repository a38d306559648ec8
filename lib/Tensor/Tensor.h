#pragma once

#include "Support/Files.h"
#include "Tensor/Shape.h"

#include <vector>

namespace lathe {

/// A dense row-major array. Copies share the elements, so only their maker writes to them.
class Tensor {
public:
  /// No tensor; false as a bool.
  Tensor() = default;
  /// Elements that are yet to be written.
  Tensor(DType dtype, Dims shape);

  static Tensor zeros(DType dtype, Dims shape);
  /// Uses `bytes` in place, unless they are misaligned. Throws if their size is not the shape's.
  static Tensor over(DType dtype, Dims shape, const Bytes &bytes);
  static Tensor ofStrings(Dims shape, std::vector<std::string> strings);
  static Tensor ofInts(DType dtype, Dims shape, ArrayRef<int64_t> values);
  static Tensor ofDoubles(DType dtype, Dims shape, ArrayRef<double> values);
  /// A scalar of dtype Resource or Variant; object<T>() gives the object back.
  static Tensor ofObject(DType dtype, const std::shared_ptr<void> &object);

  explicit operator bool() const { return owner != nullptr; }
  [[nodiscard]] DType dtype() const { return type; }
  [[nodiscard]] const Shape &shape() const { return dims; }
  [[nodiscard]] Spec spec() const { return {type, dims}; }
  [[nodiscard]] int64_t rank() const { return static_cast<int64_t>(dims.size()); }
  [[nodiscard]] int64_t dim(int64_t axis) const { return dims[resolveAxis(axis, rank())]; }
  [[nodiscard]] int64_t size() const { return count; }
  [[nodiscard]] StringRef raw() const { return {elements, count * sizeOf(type)}; }
  [[nodiscard]] Bytes bytes() const { return {raw(), owner}; }

  template <typename T>
  [[nodiscard]] const T *data() const {
    return reinterpret_cast<const T *>(elements);
  }
  template <typename T>
  [[nodiscard]] ArrayRef<T> values() const {
    return ArrayRef<T>(data<T>(), static_cast<size_t>(count));
  }
  template <typename T>
  T *mutableData() {
    return const_cast<T *>(data<T>());
  }
  template <typename T>
  [[nodiscard]] T &object() const {
    return **data<T *>();
  }

  /// The same elements under another shape with as many.
  [[nodiscard]] Tensor reshaped(Dims shape) const;
  /// The elements from `first` on, as many as `shape` holds.
  [[nodiscard]] Tensor part(int64_t first, Dims shape) const;
  /// Converts as C does, but floats saturate at an integer's limits and NaN becomes 0. A complex
  /// number loses its imaginary part.
  [[nodiscard]] Tensor cast(DType to) const;
  [[nodiscard]] Shape toInts() const;
  [[nodiscard]] std::vector<double> toDoubles() const;
  /// Whether all elements have the same bytes, and there is at least one.
  [[nodiscard]] bool isSplat() const;

  /// Keeps `source` alive as long as this tensor, whose strings or objects were copied from it.
  void retain(const Tensor &source);

private:
  DType type = DType::F32;
  Shape dims;
  int64_t count = 0;
  const char *elements = nullptr;
  std::shared_ptr<const void> owner;
};

using Tensors = SmallVector<Tensor, 2>;

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
using NamedTensors = std::vector<NamedTensor>;

} // namespace lathe
