#include "Kernels/BinaryKind.h"
#include "Kernels/ErfcFit.h"
#include "Kernels/ExpFit.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Vector/Vector.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include "Kernels/Vector/Common-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

/// 2^n, for an n in [-127, 128] that stands in the low bits of `shifted`; 2^-127 is 0.
HWY_INLINE V powerOfTwo(V shifted) {
  return hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
}

/// Adding this rounds a float to an integer, and leaves that plus 127 in the low bits.
constexpr float kShift = 0x1.8p23F + 127;

/// x = n ln 2 + r
struct Reduced {
  V shifted;
  /// exp(r) - 1
  V rest;
};

HWY_INLINE Reduced reduce(V x) {
  const V shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kShift));
  const V n = shifted - all(kShift);
  const V r = hn::NegMulAdd(n, all(-2.12194440e-4F), hn::NegMulAdd(n, all(0.693359375F), x));
  V sum = all(kExpFit[0]);
#pragma unroll
  for (size_t i = 1; i < kExpFit.size(); ++i)
    sum = hn::MulAdd(sum, r, all(kExpFit[i]));
  return {shifted, hn::MulAdd(sum * r, r, r)};
}

/// For an x of at most 88. A result that would be subnormal may be 0.
HWY_INLINE V boundedExp(V x) {
  const auto [shifted, rest] = reduce(clampTo(x, -88, 88));
  const V scale = powerOfTwo(shifted);
  return hn::MulAdd(rest, scale, scale);
}

/// Scales in two steps, which reaches both subnormals and infinity.
HWY_INLINE V exp(V x) {
  const auto [shifted, rest] = reduce(clampTo(x, -110, 89));
  const V n = shifted - all(kShift);
  const V half = hn::MulAdd(n, all(0.5F), all(kShift));
  const V scale = powerOfTwo(half);
  return hn::MulAdd(rest, scale, scale) * powerOfTwo(n - (half - all(kShift)) + all(kShift));
}

/// x / (1 + exp(-z)). An exponential that overflows must give exactly 0.
HWY_INLINE V timesLogistic(V x, V z) {
  const auto [shifted, rest] = reduce(clampTo(hn::Neg(z), -88, 89));
  return x / hn::MulAdd(rest + all(1), powerOfTwo(shifted), all(1));
}

HWY_INLINE V logistic(V x) { return timesLogistic(all(1), x); }

HWY_INLINE V tanh(V x) {
  const auto [shifted, rest] = reduce(clampTo(x + x, -20, 20));
  const V scale = powerOfTwo(shifted);
  const V expm1 = hn::MulAdd(rest, scale, scale - all(1));
  return hn::CopySign(expm1 / (expm1 + all(2)), x);
}

/// Highway's Log, which takes only normal positive numbers.
HWY_INLINE V log(V x) {
  const auto isTiny = x < all(0x1p-100F);
  const V result = hn::Log(kTag, hn::IfThenElse(isTiny, x * all(0x1p64F), x)) -
                   hn::IfThenElseZero(isTiny, all(64 * std::numbers::ln2_v<float>));
  const V special = hn::IfThenElse(x == all(0), all(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > all(0), x < all(kInfinity)), result, special);
}

HWY_INLINE V erfc(V x) {
  const V z = hn::Abs(x);
  const V t = all(1) / hn::MulAdd(z, all(0.5F), all(1));
  V sum = all(0);
#pragma unroll
  for (const float coefficient : kErfcFit)
    sum = hn::MulAdd(sum, t - all(0.5F), all(coefficient));
  const V tail = t * boundedExp(hn::NegMulAdd(z, z, sum));
  return hn::IfThenElse(x < all(0), all(2) - tail, tail);
}

// clang-format off
HWY_INLINE V abs(V x) { return hn::Abs(x); }
HWY_INLINE V neg(V x) { return hn::Neg(x); }
HWY_INLINE V square(V x) { return x * x; }
HWY_INLINE V sqrt(V x) { return hn::Sqrt(x); }
HWY_INLINE V rsqrt(V x) { return all(1) / hn::Sqrt(x); }
HWY_INLINE V gelu(V x) { return x * all(0.5F) * erfc(x * all(-1 / std::numbers::sqrt2_v<float>)); }
HWY_INLINE V geluTanh(V x) { return timesLogistic(x, x * hn::MulAdd(x * x, all(0.0713548163F), all(1.59576912F))); }
HWY_INLINE V swish(V x) { return timesLogistic(x, x); }
HWY_INLINE V hardSwish(V x) { return x * (clampTo(x + all(3), 0, 6) * all(1.0F / 6)); }
HWY_INLINE V relu(V x) { return clampTo(x, 0, kInfinity); }
HWY_INLINE V relu6(V x) { return clampTo(x, 0, 6); }
HWY_INLINE V reluN1To1(V x) { return clampTo(x, -1, 1); }
HWY_INLINE V relu0To1(V x) { return clampTo(x, 0, 1); }

HWY_INLINE V add(V a, V b) { return a + b; }
HWY_INLINE V sub(V a, V b) { return a - b; }
HWY_INLINE V mul(V a, V b) { return a * b; }
HWY_INLINE V div(V a, V b) { return a / b; }
HWY_INLINE V max(V a, V b) { return hn::IfThenElse(hn::Or(b > a, hn::IsNaN(b)), b, a); }
HWY_INLINE V min(V a, V b) { return hn::IfThenElse(hn::Or(b < a, hn::IsNaN(b)), b, a); }
HWY_INLINE V squaredDifference(V a, V b) { return square(a - b); }
HWY_INLINE V prelu(V a, V b) { return hn::IfThenElse(a < all(0), a * b, a); }
// clang-format on

template <V (*Function)(V)>
void mapUnary(const float *in, float *out, int64_t count) {
  int64_t i = 0;
  // Two at a time, as one is a long chain of dependent steps.
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const V first = Function(load(in + i));
    const V second = Function(load(in + i + kLanes));
    store(first, out + i);
    store(second, out + i + kLanes);
  }
  for (; i < count; i += kLanes) {
    const bool isWhole = i + kLanes <= count;
    const V v = Function(isWhole ? load(in + i) : loadSome(in + i, count - i));
    isWhole ? store(v, out + i) : storeSome(v, out + i, count - i);
  }
}

template <V (*Function)(V, V)>
void mapBinary(const float *a, bool aMoves, const float *b, bool bMoves, float *out, int64_t count,
               Interval clamp) {
  const V firstA = all(*a);
  const V firstB = all(*b);
  const V low = all(clamp.low);
  const V high = all(clamp.high);
  int64_t i = 0;
  if (aMoves && bMoves)
    for (; i + kLanes <= count; i += kLanes)
      store(clampTo(Function(load(a + i), load(b + i)), low, high), out + i);
  for (; i + kLanes <= count; i += kLanes) {
    const V v = Function(aMoves ? load(a + i) : firstA, bMoves ? load(b + i) : firstB);
    store(clampTo(v, low, high), out + i);
  }
  for (; i < count; ++i) {
    const V v = Function(aMoves ? all(a[i]) : firstA, bMoves ? all(b[i]) : firstB);
    out[i] = hn::GetLane(clampTo(v, low, high));
  }
}

UnaryRun findUnary(Unary kind) {
  // clang-format off
  switch (kind) {
  case Unary::Abs: return mapUnary<abs>;
  case Unary::Neg: return mapUnary<neg>;
  case Unary::Square: return mapUnary<square>;
  case Unary::Sqrt: return mapUnary<sqrt>;
  case Unary::Rsqrt: return mapUnary<rsqrt>;
  case Unary::Exp: return mapUnary<exp>;
  case Unary::Log: return mapUnary<log>;
  case Unary::Tanh: return mapUnary<tanh>;
  case Unary::Logistic: return mapUnary<logistic>;
  case Unary::Erfc: return mapUnary<erfc>;
  case Unary::Gelu: return mapUnary<gelu>;
  case Unary::GeluTanh: return mapUnary<geluTanh>;
  case Unary::Swish: return mapUnary<swish>;
  case Unary::HardSwish: return mapUnary<hardSwish>;
  case Unary::Relu: return mapUnary<relu>;
  case Unary::Relu6: return mapUnary<relu6>;
  case Unary::ReluN1To1: return mapUnary<reluN1To1>;
  case Unary::Relu0To1: return mapUnary<relu0To1>;
  default: return nullptr;
  }
  // clang-format on
}

BinaryRun findBinary(Binary kind) {
  // clang-format off
  switch (kind) {
  case Binary::Add: return mapBinary<add>;
  case Binary::Sub: return mapBinary<sub>;
  case Binary::Mul: return mapBinary<mul>;
  case Binary::Div: return mapBinary<div>;
  case Binary::Max: return mapBinary<max>;
  case Binary::Min: return mapBinary<min>;
  case Binary::SquaredDifference: return mapBinary<squaredDifference>;
  case Binary::Prelu: return mapBinary<prelu>;
  default: return nullptr;
  }
  // clang-format on
}

void softmax(const float *in, float *out, int64_t rows, int64_t count) {
  const int64_t whole = count - count % kLanes;
  for (; rows > 0; --rows, in += count, out += count) {
    const V tail =
        whole < count ? loadSome(in + whole, count - whole, -kInfinity) : all(-kInfinity);
    V peak = tail;
    for (int64_t i = 0; i < whole; i += kLanes)
      peak = hn::Max(peak, load(in + i));
    peak = hn::MaxOfLanes(kTag, peak);
    V total = all(0);
    if (whole < count)
      storeSome(total = boundedExp(tail - peak), out + whole, count - whole);
    for (int64_t i = 0; i < whole; i += kLanes) {
      const V term = boundedExp(load(in + i) - peak);
      store(term, out + i);
      total += term;
    }
    const float scale = 1 / hn::GetLane(hn::SumOfLanes(kTag, total));
    mapBinary<mul>(out, true, &scale, false, out, count, {});
  }
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(findUnary);
HWY_EXPORT(findBinary);
HWY_EXPORT(softmax);

UnaryRun unaryRun(Unary kind) { return HWY_DYNAMIC_DISPATCH(findUnary)(kind); }

BinaryRun binaryRun(Binary kind) { return HWY_DYNAMIC_DISPATCH(findBinary)(kind); }

void softmax(const float *in, float *out, int64_t rows, int64_t length) {
  HWY_DYNAMIC_DISPATCH(softmax)(in, out, rows, length);
}

} // namespace lathe::kernels::vector
#endif
