// The inner loops of 8-bit quantized numbers. Each rounds exactly as Kernels/Quantized.h says.
#pragma once

#include "Kernels/Vector/Layers.h"

#include <vector>

namespace lathe::kernels::vector {

/// How bytes stand for real numbers.
struct ByteCode {
  bool isSigned = true;
  float scale = 1;
  int32_t zero = 0;
  int32_t low = 0, high = 0;
};

/// Subtracts the zero point.
void widen(const char *in, const ByteCode &code, int16_t *out, int64_t count);
void dequantize(const char *in, const ByteCode &code, float *out, int64_t count);
void quantize(const float *in, const ByteCode &code, char *out, int64_t count);

/// Takes int32 sums to bytes. Each list has an entry for each column, and kMaxLanes more.
struct Rescale {
  /// Either these, for a fixed-point multiplier between two shifts...
  std::vector<int32_t> leftShifts, fractions, rightShifts;
  /// ...or these.
  std::vector<double> factors;
  ByteCode code;
};

/// `out` is the place of the block's first element. The block's rows are read in whole vectors.
void rescale(const Block &sums, const Rescale &by, char *out, int64_t outStride);

/// Rounds floats to 8 bits over their own range, and back.
void roundToInt8(const float *in, float *out, int64_t count, bool asymmetric);

/// Makes `depth` rows of a panel from int8 weights and a row of scales. With `nibbles`, a byte
/// holds the 4-bit weights of two rows, the first in its low half.
void expandWeights(const int8_t *in, bool nibbles, int64_t depth, const float *scales, float *out);

} // namespace lathe::kernels::vector
