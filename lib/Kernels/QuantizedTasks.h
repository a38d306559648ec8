// Fast kernels for tensors of bytes that have one scale. Each gives no task for any other.
#pragma once

#include "Kernels/Products/Product.h"

namespace lathe::kernels {

/// Whether the vector kernels take such numbers, and how they see one block of them.
bool holdsBytes(const Quantization &q);
vector::ByteCode byteCodeAt(const Quantization &q, size_t block);

Task quantizeTask(int64_t count, const Quantization &to);
Task dequantizeTask(int64_t count, const Quantization &from);
/// For `count` floats in all; see roundRunsToInt8.
Task roundRunsTask(int64_t count, int64_t length, bool asymmetric);

/// All 256 values of an 8-bit dtype, in the order of their bits.
Tensor allBytes(DType dtype);
/// `table` holds the result for each of allBytes(), and may have any dtype of 1 or 4 bytes.
Task lookUpTask(const Tensor &table, int64_t count);
/// `table` is [256 of b, 256 of a] bytes. The operands have the result's shape and any strides.
Task lookUpTask(const Tensor &table, const View &a, const View &b);

struct ByteOperands {
  Quantization a, b, result;
};
/// The same for the table of a + sign * b, and for that of a product whose multiplier is `by`.
/// These compute most results, which is faster.
Task addBytesTask(const Tensor &table, const View &a, const View &b, const ByteOperands &q,
                  double sign);
Task multiplyBytesTask(const Tensor &table, const View &a, const View &b, const ByteOperands &q,
                       Multiplier by);

/// Sums centred numbers over the middle of [outer, length, inner], as multiply() and store() would.
Task sumBytesTask(Dims shape, const Quantization &from, Multiplier by, const Quantization &to);

/// `factors` has one entry, or one for each of `channels`. They scale the sums as multiplyExactly()
/// does if `exactly`, and otherwise as multiply() does.
std::optional<IntegerScheme> integerScheme(const Quantization &input, const Quantization &weights,
                                           const Quantization &result, int64_t channels,
                                           ArrayRef<double> factors, bool exactly);

/// Nothing for weights that no integer kernel takes.
std::optional<HybridScheme> hybridScheme(const Quantization &weights, Dims shape,
                                         int64_t channelAxis, bool asymmetric);

namespace plain {
Tensor quantize(const Tensor &reals, const Quantization &to);
Tensor dequantize(const Tensor &stored, const Quantization &from);
} // namespace plain

} // namespace lathe::kernels
