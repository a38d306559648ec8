#include "Kernels/Reduce.h"

#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"

#include <cmath>
#include <numeric>

namespace lathe::kernels {
namespace {

/// Folds every element of `x` into its place in `totals`.
template <typename In, typename Total, typename Combine>
void fold(const Tensor &x, Tensor &totals, Combine combine) {
  const Walk<1> walk(x.shape(), {broadcastStrides(totals.shape(), x.shape())});
  walk.inOrder([&](int64_t position, Walk<1>::Offsets at, int64_t length) {
    const In *in = x.data<In>() + position;
    Total *out = totals.mutableData<Total>() + at[0];
    if (walk.steps()[0] == 0)
      *out = std::accumulate(in, in + length, *out, combine);
    else
      for (int64_t i = 0; i < length; ++i)
        out[i] = combine(out[i], in[i]);
  });
}

template <typename In, typename Total>
void foldAs(Reduction kind, const Tensor &x, Tensor &totals) {
  using Ring = std::conditional_t<std::is_integral_v<Total>, uint64_t, Total>;
  if (kind == Reduction::Sum || kind == Reduction::Mean)
    return fold<In, Total>(x, totals, [](Ring a, Ring b) -> Total { return a + b; });
  if (kind == Reduction::Prod)
    return fold<In, Total>(x, totals, [](Ring a, Ring b) -> Total { return a * b; });
  if constexpr (kIsComplex<Total>)
    fail(kindName(kind), " is not defined for complex numbers");
  else if (kind == Reduction::Max || kind == Reduction::Any)
    fold<In, Total>(x, totals, [](Total a, Total b) { return b > a || std::isnan(b) ? b : a; });
  else
    fold<In, Total>(x, totals, [](Total a, Total b) { return b < a || std::isnan(b) ? b : a; });
}

/// Calls `visit(elements)` with the elements of `x` in a wide type that can be ordered.
template <typename Visitor>
void visitOrdered(const Tensor &x, Visitor &&visit) {
  visitWide(x.dtype(), [&]<typename T>(T) {
    if constexpr (kIsComplex<T>)
      fail("complex numbers have no order");
    else
      visit(x.cast(wideOf(x.dtype())).data<T>());
  });
}

} // namespace

Tensor identityOf(Reduction kind, DType dtype) {
  double value = kind == Reduction::Prod || kind == Reduction::All ? 1 : 0;
  if (kind == Reduction::Min || (kind == Reduction::Max && dtype != DType::Bool))
    value = kind == Reduction::Min ? kInfinity : -kInfinity;
  return Tensor::ofDoubles(dtype, {}, value);
}

Tensor reduce(Reduction kind, const Tensor &x, Dims axes) {
  Shape shape = x.shape();
  int64_t count = 1;
  for (const int64_t axis : axes)
    count *= std::exchange(shape[axis], 1);
  const DType wide = wideOf(x.dtype());
  Tensor totals = broadcastTo(identityOf(kind, x.dtype()).cast(wide), shape);
  if (x.dtype() == DType::F32)
    foldAs<float, double>(kind, x, totals);
  else
    visitWide(x.dtype(), [&]<typename T>(T) { foldAs<T, T>(kind, x.cast(wide), totals); });
  if (kind == Reduction::Mean && (count > 0 || !isInteger(wide)))
    totals = binary(Binary::Div, totals, Tensor::ofInts(wide, {}, count));
  return totals.cast(x.dtype());
}

Tensor argReduce(Reduction kind, const Tensor &x, int64_t axis) {
  const AroundAxis around(x.shape(), axis);
  Shape shape = x.shape();
  shape[axis] = 1;
  Tensor result(DType::I64, shape);
  visitOrdered(x, [&](const auto *elements) {
    for (int64_t i = 0; i < result.size(); ++i) {
      const auto *line =
          elements + i / around.inner * around.length * around.inner + i % around.inner;
      int64_t best = 0;
      for (int64_t at = 1; at < around.length; ++at) {
        const auto value = line[at * around.inner];
        const auto record = line[best * around.inner];
        const bool better = kind == Reduction::Max ? value > record : value < record;
        best = better || (std::isnan(value) && !std::isnan(record)) ? at : best;
      }
      result.mutableData<int64_t>()[i] = best;
    }
  });
  return result;
}

Tensor cumulativeSum(const Tensor &x, int64_t axis, bool exclusive, bool backward) {
  if (backward)
    return reverse(cumulativeSum(reverse(x, axis), axis, exclusive, false), axis);
  const AroundAxis around(x.shape(), axis);
  const Tensor wide = x.cast(wideOf(x.dtype()));
  Tensor result(wide.dtype(), x.shape());
  visitWide(x.dtype(), [&]<typename Wide>(Wide) {
    using T = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
    const T *in = wide.data<T>();
    T *out = result.mutableData<T>();
    for (int64_t i = 0; i < x.size(); ++i) {
      if (i / around.inner % around.length == 0)
        out[i] = exclusive ? T() : in[i];
      else
        out[i] = out[i - around.inner] + in[exclusive ? i - around.inner : i];
    }
  });
  return result.cast(x.dtype());
}

Tensors topK(const Tensor &x, int64_t k) {
  const int64_t last = x.rank() - 1;
  const AroundAxis around(x.shape(), last);
  Shape shape = x.shape();
  shape[last] = k;
  Tensor positions(DType::I32, shape);
  std::vector<int32_t> order(around.length);
  visitOrdered(x, [&](const auto *elements) {
    for (int64_t row = 0; row < around.outer; ++row) {
      const auto *line = elements + row * around.length;
      // NaN ranks beyond the infinity of its sign, which keeps the order total.
      auto rank = [&](int32_t at) {
        const int beyond = std::isnan(line[at]) * (std::signbit(line[at]) ? -1 : 1);
        return std::tuple(beyond, beyond ? 0 : line[at], -at);
      };
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + k, order.end(),
                        [&](int32_t a, int32_t b) { return rank(a) > rank(b); });
      std::copy_n(order.begin(), k, positions.mutableData<int32_t>() + row * k);
    }
  });
  return {gather(x, positions, last, last, OutOfRange::Error, shape), positions};
}

Tensor logSoftmax(const Tensor &x) {
  const Tensor input = x.cast(fitsFloat32(x.dtype()) ? DType::F32 : DType::F64);
  const int64_t last = x.rank() - 1;
  const Tensor shifted = binary(Binary::Sub, input, reduce(Reduction::Max, input, last));
  const Tensor total = reduce(Reduction::Sum, unary(Unary::Exp, shifted), last);
  return binary(Binary::Sub, shifted, unary(Unary::Log, total)).cast(x.dtype());
}

Tensor plain::softmax(const Tensor &x) {
  return plain::unary(Unary::Exp, logSoftmax(x.cast(DType::F64))).cast(x.dtype());
}

Tensor softmax(const Tensor &x) {
  if (!fitsFloat32(x.dtype()) || x.size() == 0)
    return plain::softmax(x);
  const Tensor input = x.cast(DType::F32);
  const int64_t length = x.dim(-1);
  Tensor result(DType::F32, x.shape());
  parallelFor(x.size() / length, grainFor(2 * length), [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row)
      vector::softmax(input.data<float>() + row * length,
                      result.mutableData<float>() + row * length, length);
  });
  return result.cast(x.dtype());
}

Tensor standardize(const Tensor &x, Dims axes, double epsilon) {
  const Tensor input = x.cast(fitsFloat32(x.dtype()) ? DType::F32 : DType::F64);
  const Tensor centred = binary(Binary::Sub, input, reduce(Reduction::Mean, input, axes));
  const Tensor variance = reduce(Reduction::Mean, unary(Unary::Square, centred), axes);
  const Tensor padded =
      binary(Binary::Add, variance, Tensor::ofDoubles(input.dtype(), {}, epsilon));
  return binary(Binary::Mul, centred, unary(Unary::Rsqrt, padded)).cast(x.dtype());
}

} // namespace lathe::kernels
