#pragma once

#include "Tensor/Tensor.h"

namespace lathe {

/// An array that is still in its mapped file.
struct StoredArray {
  std::string name;
  DType dtype;
  Shape shape;
  /// Row-major numbers, perhaps misaligned; or else strings.
  Bytes numbers;
  Tensor strings;
  /// Why it cannot be read, as for pickled objects or dates; else empty.
  std::string problem;

  void requireReadable() const;
  /// The elements from `first` on, as many as `extents` holds.
  [[nodiscard]] Tensor part(int64_t first, Dims extents) const;
};

/// Opens an .npz file, or an .npy file as one array without a name. Takes either byte order and
/// either memory order; text becomes UTF-8 strings.
std::vector<StoredArray> openArrays(const std::string &path);

/// Writes an .npz file. NumPy has no bfloat16, so that is widened to float32.
void writeArrays(const AtomicFile &file, const NamedTensors &arrays);

} // namespace lathe
