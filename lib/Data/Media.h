// What liblathe-media.so offers. Nothing may throw across it: each function gives null, or the
// reason for its failure.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lathe {

struct SoundFormat {
  int64_t frames = 0, channels = 0, rate = 0;
};

struct Media {
  /// Upright RGBA from the file's `bytes`. `allocate` takes the height and the width, and may give
  /// null.
  const char *(*readImage)(const char *path, const char *bytes, size_t size, void *context,
                           uint16_t *(*allocate)(void *, int64_t, int64_t));
  /// Sets `format`, and reads `count` frames of numbers from -1 to 1. To read any, `format` must
  /// be known already.
  const char *(*readSound)(const char *path, SoundFormat *format, int64_t first, int64_t count,
                           float *frames);
};

/// Loads the module. Throws if it, or a library that it needs, is missing.
const Media &media();

} // namespace lathe
