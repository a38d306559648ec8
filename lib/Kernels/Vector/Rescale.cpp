#include "Kernels/Vector/Integers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Rescale.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

#include "Kernels/Vector/Bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<uint64_t, Floats> kBits;

HWY_INLINE VI oddLanes(VI x) { return hn::Shuffle2301(x); }

/// `size` is 0 where x is.
HWY_INLINE VI withSignOf(VI x, VI size) {
#if HWY_TARGET == HWY_AVX2
  return VI{_mm256_sign_epi32(size.raw, x.raw)};
#else
  return hn::IfThenElse(x < ints(0), hn::Neg(size), size);
#endif
}

/// Two roundings: the high half of a product, and then a shift whose ties go away from zero.
struct TwoSteps {
  TwoSteps(const Rescale &by, int64_t column)
      : left(hn::LoadU(kInts, &by.leftShifts[column])),
        fraction(hn::LoadU(kInts, &by.fractions[column])),
        right(hn::LoadU(kInts, &by.rightShifts[column])) {}

  HWY_INLINE VI operator()(VI x) const {
    const auto nudge = hn::Set(hn::Repartition<int64_t, Floats>(), 1 << 30);
    x = x << left;
    const auto evens = hn::ShiftRight<31>(hn::BitCast(kBits, hn::MulEven(x, fraction) + nudge));
    const auto odds = hn::MulEven(oddLanes(x), oddLanes(fraction)) + nudge;
    x = hn::OddEven(hn::BitCast(kInts, odds + odds), hn::BitCast(kInts, evens));
    const auto shift = hn::BitCast(kUnsigned, right);
    const auto half = hn::ShiftRight<1>(hn::Set(kUnsigned, 1) << shift);
    const VI size = hn::BitCast(kInts, (hn::BitCast(kUnsigned, hn::Abs(x)) + half) >> shift);
    return withSignOf(x, size);
  }

  VI left, fraction, right;
};

/// Both halves are added to the product at once. See Rescale::Way for when that is the same.
template <bool IsMirrored>
struct OneStep {
  OneStep(const Rescale &by, int64_t column)
      : fraction(hn::LoadU(kInts, &by.fractions[column])), oddFraction(oddLanes(fraction)),
        shift(hn::LoadU(kInts, &by.rightShifts[column]) - ints(1)), evenNudge(nudgeFor(shift)),
        oddNudge(nudgeFor(oddLanes(shift))) {}

  HWY_INLINE static hn::Vec<decltype(kBits)> nudgeFor(VI shifts) {
    return hn::Set(kBits, 1 << 30) +
           (hn::Set(kBits, uint64_t{1} << 31) << (hn::BitCast(kBits, shifts) & hn::Set(kBits, 63)));
  }

  HWY_INLINE static auto product(VI x, VI by) {
    if constexpr (IsMirrored)
      return hn::MulEven(hn::BitCast(kUnsigned, x), hn::BitCast(kUnsigned, by));
    else
      return hn::BitCast(kBits, hn::MulEven(x, by));
  }

  HWY_INLINE VI operator()(VI x) const {
    const VI size = IsMirrored ? hn::Abs(x) : x;
    const VI evens = hn::BitCast(kInts, product(size, fraction) + evenNudge);
    const VI odds = hn::BitCast(kInts, product(oddLanes(size), oddFraction) + oddNudge);
    const VI rounded = hn::OddEven(odds, oddLanes(evens)) >> shift;
    return IsMirrored ? withSignOf(x, rounded) : rounded;
  }

  VI fraction, oddFraction, shift;
  hn::Vec<decltype(kBits)> evenNudge, oddNudge;
};

struct InDoubles {
  static constexpr hn::Half<Ints> kSome{};
  static constexpr hn::Rebind<double, hn::Half<Ints>> kDoubles{};
  using Doubles = hn::Vec<hn::Rebind<double, hn::Half<Ints>>>;

  InDoubles(const Rescale &by, int64_t column)
      : lower(hn::LoadU(kDoubles, &by.factors[column])),
        upper(hn::LoadU(kDoubles, &by.factors[column + kLanes / 2])) {}

  HWY_INLINE static auto scaled(hn::Vec<hn::Half<Ints>> x, Doubles factor) {
    const Doubles limit = hn::Set(kDoubles, 256);
    const Doubles real = hn::PromoteTo(kDoubles, x) * factor;
    return hn::DemoteTo(kSome, nudged(kDoubles, hn::Min(hn::Max(real, hn::Neg(limit)), limit)));
  }

  HWY_INLINE VI operator()(VI x) const {
    return hn::Combine(kInts, scaled(hn::UpperHalf(kSome, x), upper),
                       scaled(hn::LowerHalf(kSome, x), lower));
  }

  Doubles lower, upper;
};

template <typename Scale>
void rescaleBy(const Block &given, const Rescale &by, char *out, int64_t outStride) {
  const Block block = given;
  const ByteStore bytes(by.code);
  int64_t c = 0;
  // With 32 registers, the factors of four vectors fit, and each row takes one store.
  for (; kLanes >= 16 && c + 4 * kLanes <= block.columns; c += 4 * kLanes) {
    const int64_t column = block.column + c;
    const std::array scales{Scale(by, column), Scale(by, column + kLanes),
                            Scale(by, column + 2 * kLanes), Scale(by, column + 3 * kLanes)};
    for (int64_t r = 0; r < block.rows; ++r) {
      const float *in = block.words + r * block.stride + c;
      auto part = [&](int64_t i)
                      HWY_ATTR { return scales[i](hn::BitCast(kInts, load(in + i * kLanes))); };
      bytes.four(part(0), part(1), part(2), part(3), out + r * outStride + c, kLanes, kLanes);
    }
  }
  for (; c < block.columns; c += kLanes) {
    const Scale scale(by, block.column + c);
    const float *in = block.words + c;
    auto row = [&](int64_t r)
                   HWY_ATTR { return scale(hn::BitCast(kInts, load(in + r * block.stride))); };
    char *to = out + c;
    int64_t left = block.rows;
    for (; left >= 4; left -= 4, in += 4 * block.stride, to += 4 * outStride)
      bytes.four(row(0), row(1), row(2), row(3), to, outStride, block.columns - c);
#pragma nounroll
    for (int64_t r = 0; r < left; ++r)
      bytes.one(row(r), to + r * outStride, block.columns - c);
  }
}

void rescale(const Block &block, const Rescale &by, char *out, int64_t outStride) {
  switch (by.way) {
  case Rescale::Way::TwoSteps:
    return rescaleBy<TwoSteps>(block, by, out, outStride);
  case Rescale::Way::Positive:
    return rescaleBy<OneStep<false>>(block, by, out, outStride);
  case Rescale::Way::Mirrored:
    return rescaleBy<OneStep<true>>(block, by, out, outStride);
  case Rescale::Way::Doubles:
    return rescaleBy<InDoubles>(block, by, out, outStride);
  }
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(rescale);

void rescale(const Block &sums, const Rescale &by, char *out, int64_t outStride) {
  HWY_DYNAMIC_DISPATCH(rescale)(sums, by, out, outStride);
}

} // namespace lathe::kernels::vector
#endif
