// The float32 inner loops, compiled for each instruction set and chosen at run time.
#pragma once

#include "Kernels/Kinds.h"

namespace lathe::kernels::vector {

using UnaryRun = void (*)(const float *in, float *out, int64_t count);
/// An operand that does not move is one value, repeated.
using BinaryRun = void (*)(const float *a, bool aMoves, const float *b, bool bMoves, float *out,
                           int64_t count, Interval clamp);

/// Null for a kind that has no vector form.
UnaryRun unaryRun(Unary kind);
BinaryRun binaryRun(Binary kind);

void softmax(const float *in, float *out, int64_t count);

struct Tap {
  const float *input;
  const float *weights;
};

/// One pixel of a depthwise convolution: out[c] = clamp(bias[c] + sum of input[c] * weights[c]).
void sumTaps(ArrayRef<Tap> taps, const float *bias, Interval clamp, float *out, int64_t channels);

/// result = clamp(A B + bias). The depth is at least 1.
struct Gemm {
  int64_t rows, columns, depth;
  /// [rows, depth], or null if `gatherRow` makes the rows.
  const float *a;
  /// Writes the elements [first, last) of one row of A.
  function_ref<void(int64_t row, int64_t first, int64_t last, float *out)> gatherRow;
  /// [depth, columns], or [columns, depth] if transposed.
  const float *b;
  bool transposeB;
  const float *bias;
  Interval clamp;
  float *result;
  int64_t resultStride;
};

/// Runs on the thread pool. Each element is summed in one fixed order, however the work is split.
void gemm(const Gemm &problem);

} // namespace lathe::kernels::vector
