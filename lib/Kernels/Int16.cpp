#include "Kernels/Int16.h"
#include "Kernels/UnaryKind.h"

#include <cmath>

namespace lathe::kernels {
namespace {

constexpr int kSegments = 512;

using Table = std::array<int32_t, kSegments + 1>;

/// `level` gives the stored number at a place from 0 to kSegments.
template <typename Real>
Table tabulate(function_ref<Real(Real)> level) {
  Table table{};
  for (int i = 0; i <= kSegments; ++i) {
    // Each point gives way by half of the error at its segment's middle.
    const auto place = static_cast<Real>(i);
    const Real start = std::round(level(place));
    const Real error = std::round((start + level(place + 1)) / 2) - std::round(level(place + 0.5F));
    const Real point = i == kSegments ? start : start - std::round(error / 2);
    table[i] = static_cast<int32_t>(std::clamp<Real>(point, INT16_MIN, INT16_MAX));
  }
  return table;
}

int16_t lookUp(const Table &table, int64_t stored) {
  const auto x = static_cast<int16_t>(std::clamp<int64_t>(stored, INT16_MIN, INT16_MAX));
  const int32_t *point = &table[kSegments / 2 + (x >> 7)];
  const auto slope = static_cast<int16_t>(point[1] - point[0]);
  return static_cast<int16_t>(point[0] + ((slope * (x & 127) + 64) >> 7));
}

Table tableOf(Unary kind, const Quantization &from, const Quantization &to) {
  const float lowest = to.scale() * static_cast<float>(INT16_MIN - to.zeroPoint());
  const float highest = to.scale() * static_cast<float>(INT16_MAX - to.zeroPoint());
  const float first = from.scale() * static_cast<float>(INT16_MIN - from.zeroPoint());
  const float step = from.scale() * UINT16_MAX / kSegments;
  return tabulate<float>([&](float place) {
    const float x = first + place * step;
    const float y = kind == Unary::Exp   ? std::exp(x)
                    : kind == Unary::Log ? (x > 0 ? std::log(x) : lowest)
                                         : (x > 0 ? 1 / std::sqrt(x) : highest);
    return std::min(y * 65536 / (highest - lowest), 1e30F);
  });
}

int widthOf(const Tensor &numbers) {
  uint32_t bits = 0;
  for (const int32_t number : numbers.values<int32_t>())
    bits |= number < 0 ? -static_cast<uint32_t>(number) : number;
  return std::max<int>(1, std::bit_width(bits));
}

/// Bits from `shift` on of each magnitude, with the number's sign.
Tensor digitOf(const Tensor &numbers, int shift, int width) {
  Tensor digits(DType::F32, numbers.shape());
  llvm::transform(numbers.values<int32_t>(), digits.mutableData<float>(), [&](int32_t number) {
    const auto digit = static_cast<int32_t>(
        (number < 0 ? -static_cast<uint32_t>(number) : number) >> shift & ((1U << width) - 1));
    return static_cast<float>(number < 0 ? -digit : digit);
  });
  return digits;
}

} // namespace

Tensor interpolated(Unary kind, const Tensor &stored, const Quantization &from,
                    const Quantization &to) {
  const auto table = tableOf(kind, from, to);
  Tensor result(DType::I16, stored.shape());
  llvm::transform(stored.values<int16_t>(), result.mutableData<int16_t>(),
                  [&](int16_t x) { return lookUp(table, x); });
  return result;
}

Tensor softmaxByTables(const Tensor &stored, double scale) {
  constexpr double kReach = 10;
  constexpr double kOne = 1 << 15;
  static const Table powers = tabulate<double>(
      [](double place) { return kOne * std::exp(kReach * (place / kSegments - 1)); });
  static const Table inverses =
      tabulate<double>([](double place) { return kOne / (1 + place / kSegments); });
  const int64_t width = stored.dim(-1);
  Tensor gaps = stored.cast(DType::I32);
  for (int64_t first = 0; first < stored.size(); first += width) {
    const MutableArrayRef row(gaps.mutableData<int32_t>() + first, width);
    llvm::for_each(row, [top = *llvm::max_element(row)](int32_t &x) { x -= top; });
  }
  gaps = multiply(gaps, Multiplier(scale * UINT16_MAX / kReach));
  Tensor result(DType::I16, stored.shape());
  for (int64_t first = 0; first < stored.size(); first += width) {
    const MutableArrayRef row(result.mutableData<int16_t>() + first, width);
    uint64_t total = 0;
    for (auto [power, gap] : llvm::zip(row, gaps.values<int32_t>().drop_front(first)))
      total += power = lookUp(powers, int64_t{gap} + INT16_MAX);
    // The total is 2^bits (1 + fraction), with 16 bits of the fraction kept.
    const int bits = std::bit_width(total) - 1;
    const auto mantissa = static_cast<int64_t>(((total << 17 >> bits) + 1) / 2);
    const int64_t inverse = lookUp(inverses, mantissa - (1 << 16) + INT16_MIN);
    for (int16_t &power : row)
      power = static_cast<int16_t>(
          std::min<int64_t>(((power * inverse >> (bits - 1)) + 1) / 2, INT16_MAX));
  }
  return result;
}

Tensor productByDigits(const Tensor &a, const Tensor &b, int64_t terms,
                       function_ref<Tensor(const Tensor &, const Tensor &)> product) {
  const int room = 24 - static_cast<int>(llvm::Log2_64_Ceil(std::max<int64_t>(terms, 1)));
  LATHE_REQUIRE(room >= 2, "a quantized product of ", terms, " terms is too long");
  const int widthA = widthOf(a);
  const int widthB = widthOf(b);
  auto passes = [&](int digitA) {
    return llvm::divideCeil(widthA, digitA) * llvm::divideCeil(widthB, room - digitA);
  };
  int digitA = 1;
  for (int width = 2; width < room; ++width)
    digitA = passes(width) < passes(digitA) ? width : digitA;

  Tensor totals;
  for (int shiftB = 0; shiftB < widthB; shiftB += room - digitA) {
    const Tensor right = digitOf(b, shiftB, room - digitA);
    for (int shiftA = 0; shiftA < widthA; shiftA += digitA) {
      const Tensor part = product(digitOf(a, shiftA, digitA), right);
      if (!totals)
        totals = Tensor::zeros(DType::I64, part.shape());
      for (int64_t i = 0; i < part.size(); ++i)
        totals.mutableData<uint64_t>()[i] +=
            static_cast<uint64_t>(static_cast<int64_t>(part.data<float>()[i])) << (shiftA + shiftB);
    }
  }
  return totals;
}

} // namespace lathe::kernels
