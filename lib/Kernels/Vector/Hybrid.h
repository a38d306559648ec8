// The inner loops around a product whose float input is rounded to 8 bits on each run.
#pragma once

#include "Kernels/Vector/Integers.h"

namespace lathe::kernels::vector {

/// How a run of floats is rounded to int8 over its own range.
struct RunCode {
  float scale = 1, inverse = 1;
  int32_t zero = 0;
};

/// It includes 0, and is infinite if any number is not finite.
Interval rangeOf(const float *in, int64_t count);
/// An infinite range gets the scale NaN.
RunCode runCodeFor(Interval range, bool asymmetric);

/// Unsigned bytes are 128 more than the int8 ones.
void roundToBytes(const float *in, const RunCode &code, bool isSigned, char *out, int64_t count);
struct FloatRows {
  const float *first;
  int64_t count, length, stride;
};
/// The same for each row, over its own range.
void roundRows(const FloatRows &rows, bool asymmetric, bool isSigned, RunCode *codes, char *out,
               int64_t stride);
/// To int8 and back.
void roundToFloats(const float *in, const RunCode &code, float *out, int64_t count);

/// clamp((sum - row's zero * column's sum) * both scales + bias + addend), for the rows and columns
/// of one block. The columns' lists are read in whole vectors.
struct HybridScales {
  const RunCode *rows;
  /// Without `columnScales` these and the sums are floats, which include them. Otherwise int32.
  const float *columnSums;
  const float *columnScales;
  const float *bias;
  /// Null, or laid out as the result.
  const float *addend;
  Interval clamp;
};
void scaleSums(const Block &sums, const HybridScales &by, float *out, int64_t stride);

} // namespace lathe::kernels::vector
