// The inner loops, compiled for each instruction set and chosen at run time.
#pragma once

#include "Kernels/Kinds.h"

namespace lathe::kernels::vector {

/// How many floats a vector holds, which is at most kMaxLanes.
int64_t lanes();
constexpr int64_t kMaxLanes = 16;

/// `out` may be an operand.
using UnaryRun = void (*)(const float *in, float *out, int64_t count);
/// An operand that does not move is one value, repeated.
using BinaryRun = void (*)(const float *a, bool aMoves, const float *b, bool bMoves, float *out,
                           int64_t count, Interval clamp);

/// Null for a kind that has no vector form.
UnaryRun unaryRun(Unary kind);
BinaryRun binaryRun(Binary kind);

/// These work on each of `rows` dense rows; `out` may be `in`.
void softmax(const float *in, float *out, int64_t rows, int64_t length);
/// (x - mean) / sqrt(variance + epsilon) * scales + shifts. Either of the two rows may be null.
void standardize(const float *in, float *out, int64_t rows, int64_t length, float epsilon,
                 const float *scales, const float *shifts);

/// The sum of each column of [rows, columns].
void sumColumns(const float *in, int64_t rows, int64_t columns, double *sums);
/// The max, which skips NaN, or the mean of some rows.
void pool(Reduction kind, ArrayRef<const float *> rows, float *out, int64_t length);

} // namespace lathe::kernels::vector
