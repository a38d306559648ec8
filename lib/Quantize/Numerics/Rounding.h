// Rounds weights, seen as a float32 matrix with a row for each output.
#pragma once

#include "Tensor/Tensor.h"

namespace lathe::quant {

/// The second moments of the vectors that a layer multiplies by its weights. Only square blocks on
/// the diagonal are kept, so time and memory are linear in the vectors' length.
class Moments {
public:
  /// Fine ones have larger blocks, which repay their time in 4 bits.
  Moments(int64_t width, bool isFine);

  /// Where to write one more vector; it starts as zeros.
  float *addRow();
  [[nodiscard]] int64_t rowsAdded() const { return rows + std::ssize(waiting) / width; }
  void flush();
  /// How much an error counts in the weights of each element.
  [[nodiscard]] std::vector<float> importance() const;
  /// As if element i of each vector had been multiplied by factors[i % factors.size()].
  void rescale(ArrayRef<float> factors);

  int64_t width;
  int64_t rows = 0;
  std::vector<double> sums;
  std::vector<Tensor> blocks;

private:
  std::vector<float> waiting;
};

/// A symmetric scale for each run of `length` weights, whose levels reach from -most to most.
/// With few levels, a scale that clips the largest weights may give the least error, in which each
/// column counts by its `importance`.
std::vector<float> scalesFor(const Tensor &matrix, int64_t length, int most, bool mayClip,
                             ArrayRef<float> importance = {});

/// For weights that were trained on a grid: each row's step, and the largest level of any row.
/// Nothing if they are on no symmetric grid that 8 bits hold.
struct Grid {
  std::vector<float> steps;
  int most = 0;
  int least = 0;
};
std::optional<Grid> gridOf(const Tensor &matrix);

/// The int8 levels, between `least` and `most`. Each weight's error is made up for by the weights
/// that are rounded after it, as far as `moments` shows their inputs to go together. A weight of 0
/// stays 0. With `centred`, the error's mean is left for the bias to correct.
Tensor roundCompensating(const Tensor &matrix, ArrayRef<float> scales, int least, int most,
                         const Moments &moments, bool centred);

} // namespace lathe::quant
