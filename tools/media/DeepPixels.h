// conda-forge builds GraphicsMagick for 8 bits, and it then neither keeps nor reports more. Depth
// maps and scans often use only the low bits, so their pixels are read a second time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lathe {

/// RGBA, in the order of the file.
struct Pixels {
  size_t height = 0, width = 0;
  std::vector<uint16_t> values;

  uint16_t *at(size_t row, size_t column) { return &values[4 * (row * width + column)]; }
};

/// If the file is a PNG, TIFF or PNM with 16-bit samples, puts those into `pixels`, which holds
/// the same image. False if it is damaged.
bool readDeepPixels(std::string_view file, const char *path, Pixels &pixels);

} // namespace lathe
