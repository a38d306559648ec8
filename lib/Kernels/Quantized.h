// The arithmetic of quantized tensors, rounded as LiteRT's reference kernels round it.
#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Tensor.h"

namespace lathe::kernels {

/// real = scale * (stored - zero point)
struct Quantization {
  DType storage = DType::I8;
  /// The range of the stored numbers.
  int64_t low = 0;
  int64_t high = 0;
  /// Into how many equal blocks each axis is cut. Each block has a scale and a zero point, in
  /// row-major order. Empty if the whole tensor is one block.
  Shape grid;
  std::vector<float> scales;
  std::vector<int64_t> zeroPoints;

  /// These throw unless the whole tensor is one block.
  [[nodiscard]] float scale() const;
  [[nodiscard]] int64_t zeroPoint() const;
  /// The same, with a range that ends where the real numbers of `range` do.
  [[nodiscard]] Quantization clampedTo(Interval range) const;
  bool operator==(const Quantization &) const = default;
};

/// Ties round away from zero.
Tensor quantize(const Tensor &reals, const Quantization &to);
Tensor dequantize(const Tensor &stored, const Quantization &from);
/// (stored - zero point) * 2^shift, as the integer dtype `to`.
Tensor centre(const Tensor &stored, const Quantization &from, DType to, int shift = 0);

/// A real factor as a 31-bit fraction and a power of two.
struct Multiplier {
  explicit Multiplier(double factor);
  /// The multiplier of a mean of `count` elements.
  [[nodiscard]] Multiplier over(int64_t count) const;

  int32_t fraction = 0;
  int exponent = 0;
};

/// Scales int32 or int64 numbers by one multiplier, or by one for each place on the last axis.
/// Gives int32.
Tensor multiply(const Tensor &integers, ArrayRef<Multiplier> multipliers);
/// The same with factors that are not cut to 31 bits, and one rounding.
Tensor multiplyExactly(const Tensor &integers, ArrayRef<double> factors);
/// Adds the zero point to int32 numbers and clamps them.
Tensor store(const Tensor &centred, const Quantization &to);

/// float32 numbers as a product with int8 weights sees them: each run of `length` is rounded to
/// 8 bits over its own range.
Tensor roundRunsToInt8(const Tensor &reals, int64_t length, bool asymmetric);

} // namespace lathe::kernels
