#include "Kernels/ErfcFit.h"
#include "Kernels/Vector/Vector.h"

#include <algorithm>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Kernels/Vector/Elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lathe::kernels::vector::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kTag;
constexpr int64_t kMaxLanes = hn::MaxLanes(kTag);
using V = hn::Vec<hn::ScalableTag<float>>;
using Lanes = std::array<float, kMaxLanes>;

HWY_INLINE int64_t lanes() { return static_cast<int64_t>(hn::Lanes(kTag)); }
HWY_INLINE V all(float value) { return hn::Set(kTag, value); }

HWY_INLINE V loadSome(const float *in, int64_t count, float rest = 0) {
  Lanes buffer;
  buffer.fill(rest);
  std::copy_n(in, count, buffer.data());
  return hn::LoadU(kTag, buffer.data());
}

HWY_INLINE void storeSome(V v, float *out, int64_t count) {
  Lanes buffer;
  hn::StoreU(v, kTag, buffer.data());
  std::copy_n(buffer.data(), count, out);
}

/// By comparing, as Min and Max treat NaN differently on each instruction set.
HWY_INLINE V clampTo(V x, float low, float high) {
  return hn::IfThenElse(x < all(low), all(low), hn::IfThenElse(x > all(high), all(high), x));
}

/// Highway's Exp, with overflow and NaN handled.
HWY_INLINE V exp(V x) {
  const V result = hn::Exp(kTag, clampTo(x, -110, 89));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

HWY_INLINE V logistic(V x) { return all(1) / (all(1) + exp(hn::Neg(x))); }

HWY_INLINE V erfc(V x) {
  const V z = hn::Abs(x);
  const V t = all(1) / hn::MulAdd(z, all(0.5F), all(1));
  V sum = all(0);
#pragma unroll
  for (const float coefficient : kErfcFit)
    sum = hn::MulAdd(sum, t - all(0.5F), all(coefficient));
  const V tail = t * exp(hn::NegMulAdd(z, z, sum));
  return hn::IfThenElse(x < all(0), all(2) - tail, tail);
}

// clang-format off
HWY_INLINE V abs(V x) { return hn::Abs(x); }
HWY_INLINE V neg(V x) { return hn::Neg(x); }
HWY_INLINE V square(V x) { return x * x; }
HWY_INLINE V sqrt(V x) { return hn::Sqrt(x); }
HWY_INLINE V rsqrt(V x) { return all(1) / hn::Sqrt(x); }
HWY_INLINE V tanh(V x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kTag, clampTo(x, -10, 10))); }
HWY_INLINE V gelu(V x) { return x * all(0.5F) * erfc(x * all(-1 / std::numbers::sqrt2_v<float>)); }
HWY_INLINE V geluTanh(V x) { return x * logistic(x * hn::MulAdd(x * x, all(0.0713548163F), all(1.59576912F))); }
HWY_INLINE V swish(V x) { return x * logistic(x); }
HWY_INLINE V hardSwish(V x) { return x * (clampTo(x + all(3), 0, 6) * all(1.0F / 6)); }
HWY_INLINE V relu(V x) { return clampTo(x, 0, kInfinity); }
HWY_INLINE V relu6(V x) { return clampTo(x, 0, 6); }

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
  for (; i + lanes() <= count; i += lanes())
    hn::StoreU(Function(hn::LoadU(kTag, in + i)), kTag, out + i);
  if (i < count)
    storeSome(Function(loadSome(in + i, count - i)), out + i, count - i);
}

template <V (*Function)(V, V)>
void mapBinary(const float *a, bool aMoves, const float *b, bool bMoves, float *out, int64_t count,
               Interval clamp) {
  const V firstA = all(*a);
  const V firstB = all(*b);
  const bool clamps = clamp != Interval();
  int64_t i = 0;
  for (; i + lanes() <= count; i += lanes()) {
    const V v = Function(aMoves ? hn::LoadU(kTag, a + i) : firstA,
                         bMoves ? hn::LoadU(kTag, b + i) : firstB);
    hn::StoreU(clamps ? clampTo(v, clamp.low, clamp.high) : v, kTag, out + i);
  }
  for (; i < count; ++i) {
    const V v = Function(aMoves ? all(a[i]) : firstA, bMoves ? all(b[i]) : firstB);
    out[i] = hn::GetLane(clampTo(v, clamp.low, clamp.high));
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
  case Unary::Tanh: return mapUnary<tanh>;
  case Unary::Logistic: return mapUnary<logistic>;
  case Unary::Erfc: return mapUnary<erfc>;
  case Unary::Gelu: return mapUnary<gelu>;
  case Unary::GeluTanh: return mapUnary<geluTanh>;
  case Unary::Swish: return mapUnary<swish>;
  case Unary::HardSwish: return mapUnary<hardSwish>;
  case Unary::Relu: return mapUnary<relu>;
  case Unary::Relu6: return mapUnary<relu6>;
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

void softmaxRow(const float *in, float *out, int64_t count) {
  const int64_t whole = count - count % lanes();
  const V tail = loadSome(in + whole, count - whole, -kInfinity);
  V peak = tail;
  for (int64_t i = 0; i < whole; i += lanes())
    peak = hn::Max(peak, hn::LoadU(kTag, in + i));
  peak = hn::MaxOfLanes(kTag, peak);
  V total = exp(tail - peak);
  storeSome(total, out + whole, count - whole);
  for (int64_t i = 0; i < whole; i += lanes()) {
    const V term = exp(hn::LoadU(kTag, in + i) - peak);
    hn::StoreU(term, kTag, out + i);
    total = total + term;
  }
  const float scale = 1 / hn::GetLane(hn::SumOfLanes(kTag, total));
  mapBinary<mul>(out, true, &scale, false, out, count, {});
}

void sumTapsOfPixel(ArrayRef<Tap> taps, const float *bias, Interval clamp, float *out,
                    int64_t channels) {
  int64_t c = 0;
  for (; c + 2 * lanes() <= channels; c += 2 * lanes()) {
    const int64_t d = c + lanes();
    V first = hn::LoadU(kTag, bias + c);
    V second = hn::LoadU(kTag, bias + d);
    for (const auto &[input, weights] : taps) {
      first = hn::MulAdd(hn::LoadU(kTag, input + c), hn::LoadU(kTag, weights + c), first);
      second = hn::MulAdd(hn::LoadU(kTag, input + d), hn::LoadU(kTag, weights + d), second);
    }
    hn::StoreU(clampTo(first, clamp.low, clamp.high), kTag, out + c);
    hn::StoreU(clampTo(second, clamp.low, clamp.high), kTag, out + d);
  }
  for (; c + lanes() <= channels; c += lanes()) {
    V sum = hn::LoadU(kTag, bias + c);
    for (const auto &[input, weights] : taps)
      sum = hn::MulAdd(hn::LoadU(kTag, input + c), hn::LoadU(kTag, weights + c), sum);
    hn::StoreU(clampTo(sum, clamp.low, clamp.high), kTag, out + c);
  }
  for (; c < channels; ++c) {
    float sum = bias[c];
    for (const auto &[input, weights] : taps)
      sum += input[c] * weights[c];
    out[c] = std::clamp(sum, clamp.low, clamp.high);
  }
}

} // namespace
} // namespace lathe::kernels::vector::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lathe::kernels::vector {

HWY_EXPORT(findUnary);
HWY_EXPORT(findBinary);
HWY_EXPORT(softmaxRow);
HWY_EXPORT(sumTapsOfPixel);

UnaryRun unaryRun(Unary kind) { return HWY_DYNAMIC_DISPATCH(findUnary)(kind); }

BinaryRun binaryRun(Binary kind) { return HWY_DYNAMIC_DISPATCH(findBinary)(kind); }

void softmax(const float *in, float *out, int64_t count) {
  HWY_DYNAMIC_DISPATCH(softmaxRow)(in, out, count);
}

void sumTaps(ArrayRef<Tap> taps, const float *bias, Interval clamp, float *out, int64_t channels) {
  HWY_DYNAMIC_DISPATCH(sumTapsOfPixel)(taps, bias, clamp, out, channels);
}

} // namespace lathe::kernels::vector
#endif
