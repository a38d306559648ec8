// The inner loops of float products and of convolutions. A word is a float, or an int32 sum.
#pragma once

#include "Kernels/Vector/Vector.h"

namespace lathe::kernels::vector {

/// The right side of a product is cut into panels, each of lanes() columns. A panel is a row of
/// biases, and then `depth` rows of weights. The last is filled up with zeros.
inline int64_t panelSize(int64_t depth) { return (depth + 1) * lanes(); }
inline int64_t panelCount(int64_t columns) { return (columns + lanes() - 1) / lanes(); }

struct Matrix {
  const float *words;
  int64_t depth, depthStride;
  int64_t columns, columnStride;
};

/// `bias` may be null.
void packPanels(const Matrix &matrix, const float *bias, float *panels);

/// A finished part of a product's result.
struct Block {
  int64_t row, rows, column, columns;
  float *words;
  int64_t stride;
};

/// result = clamp(A B + bias + addend)
struct Gemm {
  int64_t rows, columns;
  /// Row r of A starts at rowOffsets[r], or without those at r * aStride. It is made of runs of
  /// `length` words, which start at each of `segments` from there.
  const float *a;
  int64_t aStride = 0;
  const int64_t *rowOffsets = nullptr;
  ArrayRef<int64_t> segments = kOneSegment;
  int64_t length;
  /// All of B, or null if `pack` is to make the panels of some columns when they are needed.
  const float *panels = nullptr;
  function_ref<void(int64_t column, int64_t columns, float *panels)> pack;
  /// Null, or laid out as the result.
  const float *addend = nullptr;
  Interval clamp;
  float *result = nullptr;
  int64_t resultStride = 0;
  function_ref<void(const Block &)> finish;

  static constexpr std::array<int64_t, 1> kOneSegment{};
};

/// Runs on the thread pool. Each element is summed in one fixed order, however the work is split.
void gemm(const Gemm &problem);

/// One line of the result of a depthwise convolution. Pixels are whole vectors.
struct DepthwiseLine {
  /// The input under `run` neighbouring taps for the first pixel, and the first of those taps.
  struct Source {
    const float *pixels;
    int64_t tap;
  };
  ArrayRef<Source> sources;
  /// 1, or what depthwiseRun() allows.
  int64_t run;
  int64_t stride, pixels, channels;
  /// Panels of depth `taps`. For integers, inputs and weights are whole floats, and biases and
  /// results are int32.
  const float *panels;
  int64_t kernelSize;
  bool integers;
  Interval clamp;
  float *out;
};

/// How many taps of a line of the window to handle together: all or 1.
int64_t depthwiseRun(int64_t kernelSize, int64_t stride, int64_t pixels);
void depthwise(const DepthwiseLine &line);

/// Winograd's F(size, 3) on both axes turns a tile of (size + 2)^2 pixels into as many factors,
/// which lie `stride` words apart. `size` is 2 or 4, and pixels are whole vectors.
void winogradWeights(int size, const float *panel, int64_t channels, float *factors,
                     int64_t stride);
/// Gives the magnitude() of all the pixels.
int32_t winogradInput(int size, const float *const *pixels, int64_t channels, float *factors,
                      int64_t stride);
/// The bits of the largest absolute value, in whose order NaN comes last. `count` is whole vectors.
int32_t magnitude(const float *in, int64_t count);
struct WinogradOutput {
  const float *products;
  int64_t stride, channels;
  const float *bias;
  Interval clamp;
  /// A bit for each pixel of the tile that is to be written, row by row.
  uint32_t wanted;
  int64_t lineStride;
  /// Null, or laid out as `out`.
  const float *addend;
  float *out;
};
void winogradOutput(int size, const WinogradOutput &tile);

} // namespace lathe::kernels::vector
