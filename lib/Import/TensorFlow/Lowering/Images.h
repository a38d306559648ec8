#pragma once

#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {

/// Translates between a node's data_format and nn's, which has the channels last.
class ImageFormat {
public:
  ImageFormat(nn::Builder &b, const nn::Node &node);

  [[nodiscard]] Value enter(Value image) const;
  [[nodiscard]] Value leave(Value image) const;
  /// The spatial entries of a list with `width` entries for each axis.
  [[nodiscard]] Shape spatial(Dims list, size_t width = 1) const;
  /// The same for a list attribute, which is all ones if it is missing.
  [[nodiscard]] Shape spatial(StringRef attribute, int64_t rank) const;
  /// The padding for an op on `image`, which has entered. Explicit padding is applied to it here.
  Padding pad(Value &image, nn::Term value = 0.0) const;

  bool channelsFirst;

private:
  nn::Builder &b;
  const nn::Node &node;
};

} // namespace lathe::tf
