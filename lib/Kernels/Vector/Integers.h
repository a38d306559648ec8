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
  /// One rounding does the work of two if each column shifts right. That holds for Positive where
  /// all negative results are clamped, and for Mirrored if no sum makes a tie in both steps.
  enum class Way : uint8_t { TwoSteps, Positive, Mirrored, Doubles };

  /// Either these, for a fixed-point multiplier between two shifts...
  std::vector<int32_t> leftShifts, fractions, rightShifts;
  /// ...or these.
  std::vector<double> factors;
  ByteCode code;
  Way way = Way::TwoSteps;
};

/// `out` is the place of the block's first element. The block's rows are read in whole vectors.
void rescale(const Block &sums, const Rescale &by, char *out, int64_t outStride);

/// `table` has 256 entries. `out` may be `in`.
void lookUp(const uint8_t *table, const uint8_t *in, uint8_t *out, int64_t count);

/// The centred sum of two stored bytes x and y is (a * x + b * y + offset) >> shift, unless that is
/// within `margin` of the next number. Then it is looked up in `table`, which is [256 y, 256 x].
struct ByteSum {
  int32_t a, b, offset, shift, margin;
  const char *table;
  /// The result's. The operands have its dtype.
  ByteCode code;
};
void addBytes(const ByteSum &sum, const char *a, const char *b, char *out, int64_t count);
/// The products of the centred numbers.
void multiplyBytes(const char *a, const ByteCode &ofA, const char *b, const ByteCode &ofB,
                   int32_t *out, int64_t count);

/// Adds each row to `sums`, with the bits of `flip` flipped in each byte.
void addByteRows(const uint8_t *in, uint8_t flip, int64_t rows, int64_t columns, uint32_t *sums);

/// The left side of a product, which is laid out as a Gemm's.
struct ByteRows {
  int64_t count;
  const char *first;
  int64_t stride;
  const int64_t *offsets = nullptr;
  ArrayRef<int64_t> segments = Gemm::kOneSegment;
  int64_t length;
};
/// Joins the runs of each of some rows, and flips the bits of `flip` in each byte.
void gatherRows(const ByteRows &rows, int64_t first, int64_t count, uint8_t flip, char *out,
                int64_t stride);

/// Makes `depth` rows of a panel from int8 weights and a row of scales. With `nibbles`, a byte
/// holds the 4-bit weights of two rows, the first in its low half.
void expandWeights(const int8_t *in, bool nibbles, int64_t depth, const float *scales, float *out);

} // namespace lathe::kernels::vector
