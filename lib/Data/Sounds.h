// Recordings as a model's input.
#pragma once

#include "Data/Media.h"
#include "Tensor/Tensor.h"

namespace lathe {

/// By the name's ending.
bool isSoundFile(StringRef path);

/// A recording in pieces as long as the input. The last is filled up with silence, or left out if
/// it is less than half of one.
class Recording {
public:
  Recording(std::string path, const Spec &input);

  [[nodiscard]] int64_t pieces() const;
  [[nodiscard]] int64_t rate() const { return format.rate; }
  /// From -1 to 1, or over all of int16 for an integer input.
  [[nodiscard]] Tensor piece(int64_t index) const;

private:
  std::string path;
  SoundFormat format;
  DType dtype;
  Shape shape;
  int64_t length = 0;
  /// 1 if the file's channels are mixed.
  int64_t channels = 1;
};

} // namespace lathe
