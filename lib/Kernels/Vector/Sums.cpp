#include "Kernels/Vector/Vector.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Sums.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

constexpr hn::Half<Floats> kHalf;
constexpr hn::Rebind<double, hn::Half<Floats>> kDoubles;
constexpr int64_t kDoubleLanes = kLanes / 2;
using VD = hn::Vec<decltype(kDoubles)>;

HWY_INLINE VD loadWide(const float *in) { return hn::PromoteTo(kDoubles, hn::LoadU(kHalf, in)); }

/// The sum of x - centre, or of its square.
template <bool Squares>
HWY_INLINE double sumRow(const float *in, int64_t count, double centre = 0) {
  const VD zero = hn::Zero(kDoubles);
  std::array<VD, 4> sums{zero, zero, zero, zero};
  int64_t i = 0;
  for (; i + 4 * kDoubleLanes <= count; i += 4 * kDoubleLanes) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const VD x = loadWide(in + i + j * kDoubleLanes);
      const VD centred = x - hn::Set(kDoubles, centre);
      sums[j] = Squares ? hn::MulAdd(centred, centred, sums[j]) : sums[j] + x;
    }
  }
  double sum = hn::GetLane(hn::SumOfLanes(kDoubles, (sums[0] + sums[1]) + (sums[2] + sums[3])));
  for (; i < count; ++i)
    sum += Squares ? (in[i] - centre) * (in[i] - centre) : in[i];
  return sum;
}

void sumColumns(const float *in, int64_t rows, int64_t columns, double *sums) {
  if (columns == 1) {
    *sums = sumRow<false>(in, rows);
    return;
  }
  std::fill_n(sums, columns, 0.0);
  constexpr int64_t kRowsAtOnce = 8;
  for (; rows > 0; rows -= kRowsAtOnce, in += kRowsAtOnce * columns) {
    const int64_t end = std::min(rows, kRowsAtOnce) * columns;
    int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) {
      VD left = hn::Zero(kDoubles);
      VD right = left;
      for (int64_t at = c; at < end; at += columns) {
        left += loadWide(in + at);
        right += loadWide(in + at + kDoubleLanes);
      }
      hn::StoreU(hn::LoadU(kDoubles, sums + c) + left, kDoubles, sums + c);
      hn::StoreU(hn::LoadU(kDoubles, sums + c + kDoubleLanes) + right, kDoubles,
                 sums + c + kDoubleLanes);
    }
    for (; c < columns; ++c)
      for (int64_t at = c; at < end; at += columns)
        sums[c] += in[at];
  }
}

void standardize(const float *in, float *out, int64_t rows, int64_t length, float epsilon,
                 const float *scales, const float *shifts) {
  const double share = 1 / static_cast<double>(length);
  for (; rows > 0; --rows, in += length, out += length) {
    const auto mean = static_cast<float>(sumRow<false>(in, length) * share);
    const auto variance = static_cast<float>(sumRow<true>(in, length, mean) * share);
    const float factor = 1 / std::sqrt(variance + epsilon);
    int64_t i = 0;
    for (; i + kLanes <= length; i += kLanes) {
      const V x = (load(in + i) - all(mean)) * all(factor);
      const V scaled = scales ? x * load(scales + i) : x;
      store(shifts ? scaled + load(shifts + i) : scaled, out + i);
    }
    for (; i < length; ++i) {
      const float scaled = (in[i] - mean) * factor * (scales ? scales[i] : 1);
      out[i] = shifts ? scaled + shifts[i] : scaled;
    }
  }
}

template <bool Max, typename D>
HWY_INLINE void poolLanes(D tag, ArrayRef<const float *> rows, float *out, int64_t at) {
  auto total = hn::Set(tag, Max ? -kInfinity : 0);
  for (const float *row : rows) {
    const auto x = hn::LoadU(tag, row + at);
    total = Max ? hn::IfThenElse(x > total, x, total) : total + x;
  }
  hn::StoreU(Max ? total : total / hn::Set(tag, static_cast<float>(rows.size())), tag, out + at);
}

template <bool Max>
void poolAs(ArrayRef<const float *> rows, float *out, int64_t length) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes)
    poolLanes<Max>(kTag, rows, out, i);
  for (; i < length; ++i)
    poolLanes<Max>(hn::CappedTag<float, 1>(), rows, out, i);
}

void pool(Reduction kind, ArrayRef<const float *> rows, float *out, int64_t length) {
  (kind == Reduction::Max ? poolAs<true> : poolAs<false>)(rows, out, length);
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(sumColumns);
HWY_EXPORT(standardize);
HWY_EXPORT(pool);

void sumColumns(const float *in, int64_t rows, int64_t columns, double *sums) {
  HWY_DYNAMIC_DISPATCH(sumColumns)(in, rows, columns, sums);
}

void standardize(const float *in, float *out, int64_t rows, int64_t length, float epsilon,
                 const float *scales, const float *shifts) {
  HWY_DYNAMIC_DISPATCH(standardize)(in, out, rows, length, epsilon, scales, shifts);
}

void pool(Reduction kind, ArrayRef<const float *> rows, float *out, int64_t length) {
  HWY_DYNAMIC_DISPATCH(pool)(kind, rows, out, length);
}

} // namespace lathe::kernels::vector
#endif
