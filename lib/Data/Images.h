// Pictures as a model's input.
#pragma once

#include "Support/Flags.h"
#include "Tensor/Tensor.h"

namespace lathe {

struct ImageOptions {
  /// Height and width; by default the input's.
  Shape size;
  /// Whether to cut out the middle, and not to stretch.
  bool crops = false;
  /// A pixel from 0 to 255 becomes (pixel - mean) / deviation. One number, or one for each channel.
  std::vector<double> mean, deviation;
};

Flags flagsOf(ImageOptions &options);

/// By the name's ending.
bool isImageFile(StringRef path);

/// An image file as a batch of one, with the channels, in the place, that `input` has them.
Tensor readImage(const std::string &path, const Spec &input, const ImageOptions &options);

} // namespace lathe
