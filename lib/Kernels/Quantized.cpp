#include "Kernels/Quantized.h"

#include "Kernels/QuantizedTasks.h"
#include "Support/Parallel.h"

#include <algorithm>
#include <cmath>

namespace lathe::kernels {
namespace {

/// Calls `visit(first, last, block)` for runs of elements that share a scale.
void forRuns(Dims shape, Dims grid, function_ref<void(int64_t, int64_t, size_t)> visit) {
  const int64_t size = elementCount(shape);
  LATHE_REQUIRE(grid.empty() ||
                    llvm::equal(shape, grid, [](int64_t a, int64_t b) { return b && a % b == 0; }),
                "scales of ", show(grid), " do not suit a tensor of ", show(shape));
  int64_t run = size;
  const Shape strides = stridesOf(shape);
  for (size_t axis = 0; axis < grid.size(); ++axis)
    if (grid[axis] > 1)
      run = strides[axis] * (shape[axis] / grid[axis]);
  if (size == 0)
    return;
  parallelFor(size / run, grainFor(run), [&](int64_t firstRun, int64_t lastRun) {
    // Rows, or blocks of rows, follow the order of their scales.
    const bool isInOrder = elementCount(grid) == size / run;
    for (int64_t i = firstRun; i < lastRun; ++i) {
      size_t block = isInOrder ? i : 0;
      for (size_t axis = 0; axis < grid.size() && !isInOrder; ++axis)
        if (grid[axis] > 1)
          block = block * grid[axis] +
                  i * run / strides[axis] % shape[axis] / (shape[axis] / grid[axis]);
      visit(i * run, (i + 1) * run, block);
    }
  });
}

template <typename Visitor>
void visitStorage(DType dtype, Visitor &&visit) {
  // clang-format off
  switch (dtype) {
  case DType::I8: return visit(int8_t{});
  case DType::U8: return visit(uint8_t{});
  case DType::I16: return visit(int16_t{});
  case DType::U16: return visit(uint16_t{});
  case DType::I32: return visit(int32_t{});
  case DType::I64: return visit(int64_t{});
  default: fail("quantized numbers cannot be stored as ", dtype);
  }
  // clang-format on
}

/// NaN gives `low`.
int64_t saturate(double value, int64_t low, int64_t high) {
  if (value >= static_cast<double>(high))
    return high;
  return value > static_cast<double>(low) ? static_cast<int64_t>(value) : low;
}

/// Rounds twice: the high half of the product, then the shift, whose ties go away from zero.
int32_t scaled(int32_t x, Multiplier by) {
  const auto shifted =
      static_cast<int32_t>(static_cast<uint64_t>(x) << std::clamp(by.exponent, 0, 32));
  const int64_t product = int64_t{shifted} * by.fraction;
  const int64_t high = (product + (product >= 0 ? 1 << 30 : 1 - (1 << 30))) / (int64_t{1} << 31);
  const int right = std::max(-by.exponent, 0);
  const int64_t half = (int64_t{1} << right) >> 1;
  return static_cast<int32_t>(high >= 0 ? (high + half) >> right : -((half - high) >> right));
}

/// The fraction is cut to 16 bits, so that a 48-bit sum still fits.
int32_t scaled(int64_t x, Multiplier by) {
  const int64_t fraction = std::min((int64_t{by.fraction} + (1 << 15)) >> 16, int64_t{0x7fff});
  const int right = std::max(15 - by.exponent, 1);
  return static_cast<int32_t>((static_cast<__int128>(x) * fraction + (int64_t{1} << (right - 1))) >>
                              right);
}

int32_t scaled(int64_t x, double factor) {
  return static_cast<int32_t>(
      saturate(std::round(static_cast<double>(x) * factor), INT32_MIN, INT32_MAX));
}

template <typename Factor>
Tensor scaleAll(const Tensor &integers, ArrayRef<Factor> factors) {
  LATHE_REQUIRE(factors.size() == 1 || factors.size() == integers.dim(-1), factors.size(),
                " scales do not suit a result of ", show(integers.shape()));
  Tensor result(DType::I32, integers.shape());
  auto run = [&](auto numbers) {
    for (size_t i = 0; i < numbers.size(); i += factors.size())
      for (size_t j = 0; j < factors.size(); ++j)
        result.mutableData<int32_t>()[i + j] = scaled(numbers[i + j], factors[j]);
  };
  if (integers.dtype() == DType::I64)
    run(integers.values<int64_t>());
  else
    run(integers.values<int32_t>());
  return result;
}

} // namespace

float Quantization::scale() const {
  LATHE_REQUIRE(scales.size() == 1, "expected one scale for a tensor, found ", scales.size());
  return scales[0];
}

int64_t Quantization::zeroPoint() const {
  LATHE_REQUIRE(scales.size() == 1, "expected one scale for a tensor, found ", scales.size());
  return zeroPoints[0];
}

Quantization Quantization::clampedTo(Interval range) const {
  if (range == Interval())
    return *this;
  auto stored = [&](float real) {
    return saturate(std::round(real / scale()) + static_cast<double>(zeroPoint()), low, high);
  };
  Quantization clamped = *this;
  clamped.low = stored(range.low);
  clamped.high = std::max(clamped.low, stored(range.high));
  return clamped;
}

Tensor quantize(const Tensor &reals, const Quantization &to) {
  if (const Task task = quantizeTask(reals.size(), to))
    return runOnce(task, reals.cast(DType::F32), to.storage, reals.shape());
  if (!holdsBytes(to))
    return plain::quantize(reals, to);
  const Tensor floats = reals.cast(DType::F32);
  Tensor result(to.storage, reals.shape());
  forRuns(reals.shape(), to.grid, [&](int64_t first, int64_t last, size_t block) {
    vector::quantize(floats.data<float>() + first, byteCodeAt(to, block),
                     result.mutableData<char>() + first, last - first);
  });
  return result;
}

Tensor dequantize(const Tensor &stored, const Quantization &from) {
  if (stored.dtype() != from.storage || !holdsBytes(from))
    return plain::dequantize(stored, from);
  if (const Task task = dequantizeTask(stored.size(), from))
    return runOnce(task, stored, DType::F32, stored.shape());
  Tensor result(DType::F32, stored.shape());
  forRuns(stored.shape(), from.grid, [&](int64_t first, int64_t last, size_t block) {
    vector::dequantize(stored.data<char>() + first, byteCodeAt(from, block),
                       result.mutableData<float>() + first, last - first);
  });
  return result;
}

Tensor plain::quantize(const Tensor &reals, const Quantization &to) {
  const Tensor floats = reals.cast(DType::F32);
  Tensor result(to.storage, reals.shape());
  visitStorage(to.storage, [&]<typename T>(T) {
    forRuns(reals.shape(), to.grid, [&](int64_t first, int64_t last, size_t block) {
      for (int64_t i = first; i < last; ++i)
        result.mutableData<T>()[i] =
            static_cast<T>(saturate(std::round(floats.data<float>()[i] / to.scales[block]) +
                                        static_cast<double>(to.zeroPoints[block]),
                                    to.low, to.high));
    });
  });
  return result;
}

Tensor plain::dequantize(const Tensor &stored, const Quantization &from) {
  Tensor result(DType::F32, stored.shape());
  visitStorage(stored.dtype(), [&]<typename T>(T) {
    forRuns(stored.shape(), from.grid, [&](int64_t first, int64_t last, size_t block) {
      const double scale = from.scales[block];
      const auto zero = static_cast<double>(from.zeroPoints[block]);
      for (int64_t i = first; i < last; ++i)
        result.mutableData<float>()[i] =
            static_cast<float>(scale * (static_cast<double>(stored.data<T>()[i]) - zero));
    });
  });
  return result;
}

Tensor centre(const Tensor &stored, const Quantization &from, DType to, int shift) {
  Tensor result(DType::I64, stored.shape());
  visitStorage(stored.dtype(), [&]<typename T>(T) {
    forRuns(stored.shape(), from.grid, [&](int64_t first, int64_t last, size_t block) {
      const auto zero = static_cast<uint64_t>(from.zeroPoints[block]);
      for (int64_t i = first; i < last; ++i)
        result.mutableData<uint64_t>()[i] = (static_cast<int64_t>(stored.data<T>()[i]) - zero)
                                            << shift;
    });
  });
  return result.cast(to);
}

Multiplier::Multiplier(double factor) {
  LATHE_REQUIRE(std::isfinite(factor), "a scale is zero or not finite");
  auto rounded = static_cast<int64_t>(std::round(std::ldexp(std::frexp(factor, &exponent), 31)));
  if (rounded == int64_t{1} << 31) {
    rounded /= 2;
    ++exponent;
  }
  if (exponent < -31)
    exponent = 0;
  else
    fraction = static_cast<int32_t>(rounded);
}

Multiplier Multiplier::over(int64_t count) const {
  Multiplier divided = *this;
  if (count > 0) {
    const int shift = std::min({static_cast<int>(llvm::Log2_64(count)), 32, 31 + exponent});
    divided.fraction = static_cast<int32_t>((int64_t{fraction} << shift) / count);
    divided.exponent -= shift;
  }
  return divided;
}

Tensor multiply(const Tensor &integers, ArrayRef<Multiplier> multipliers) {
  return scaleAll(integers, multipliers);
}

Tensor multiplyExactly(const Tensor &integers, ArrayRef<double> factors) {
  return scaleAll(integers, factors);
}

Tensor store(const Tensor &centred, const Quantization &to) {
  Tensor result(to.storage, centred.shape());
  const int64_t zero = to.zeroPoint();
  visitStorage(to.storage, [&]<typename T>(T) {
    std::ranges::transform(centred.values<int32_t>(), result.mutableData<T>(), [&](int32_t x) {
      return static_cast<T>(std::clamp(x + zero, to.low, to.high));
    });
  });
  return result;
}

Tensor roundRunsToInt8(const Tensor &reals, int64_t length, bool asymmetric) {
  return runOnce(roundRunsTask(reals.size(), length, asymmetric), reals, DType::F32, reals.shape());
}

} // namespace lathe::kernels
