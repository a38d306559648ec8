#include "Kernels/Reduce.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/UnaryKind.h"
#include "Kernels/Vector/Vector.h"
#include "Kernels/Walk.h"
#include "Tensor/Cast.h"

#include <cmath>
#include <numeric>

namespace lathe::kernels {
namespace {

/// Folds every element of `x` into its place among totals of the shape `kept`.
template <typename T, typename Combine>
Task foldTask(Reduction kind, const View &x, Dims kept, Combine combine) {
  const DType wide = wideOf(x.dtype);
  const int64_t count = elementCount(kept);
  const int64_t length = count == 0 ? 0 : x.size() / count;
  const bool divides = kind == Reduction::Mean && (length > 0 || !isInteger(wide));
  auto run = [=, walk = Walk<1>(x.shape, {broadcastStrides(kept, x.shape)}),
              identity = *identityOf(kind, x.dtype).cast(wide).template data<T>(),
              widen = castRun(x.dtype, wide), narrow = castRun(wide, x.dtype),
              size = sizeOf(x.dtype)](Addresses at) {
    T *const totals = at.get<T>(2);
    std::fill_n(totals, count, identity);
    walk.inOrder([&](int64_t position, Walk<1>::Offsets place, int64_t elements) {
      std::array<T, kChunk> chunk;
      T *out = totals + place[0];
      for (int64_t i = 0; i < elements; i += kChunk) {
        const int64_t n = std::min(kChunk, elements - i);
        widen(at.get(0) + (position + i) * size, 1, chunk.data(), n);
        if (walk.steps()[0] == 0)
          *out = std::accumulate(chunk.data(), chunk.data() + n, *out, combine);
        else
          std::transform(out + i, out + i + n, chunk.data(), out + i, combine);
      }
    });
    for (int64_t i = 0; divides && i < count; ++i)
      totals[i] /= static_cast<T>(length);
    narrow(totals, 1, at.get(1), count);
  };
  return {run, count * sizeof(T)};
}

template <typename T>
Task foldAs(Reduction kind, const View &x, Dims kept) {
  using Ring = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (kind == Reduction::Sum || kind == Reduction::Mean)
    return foldTask<T>(kind, x, kept, [](Ring a, Ring b) -> T { return a + b; });
  if (kind == Reduction::Prod)
    return foldTask<T>(kind, x, kept, [](Ring a, Ring b) -> T { return a * b; });
  if constexpr (kIsComplex<T>)
    fail(kindName(kind), " is not defined for complex numbers");
  else if (kind == Reduction::Max || kind == Reduction::Any)
    return foldTask<T>(kind, x, kept, [](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
  else
    return foldTask<T>(kind, x, kept, [](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
}

/// Sums or averages float32 over the middle of [outer, length, inner].
Task sumTask(Reduction kind, const AroundAxis &around) {
  const auto divisor = static_cast<double>(kind == Reduction::Mean ? around.length : 1);
  return {[=](Addresses at) {
    const int64_t inner = around.inner;
    parallelFor(around.outer, grainFor(around.length * inner), [&](int64_t i, int64_t last) {
      const Scratch scratch(inner * sizeof(double));
      auto *const sums = scratch.as<double>();
      for (; i < last; ++i) {
        vector::sumColumns(at.get<float>(0) + i * around.length * inner, around.length, inner,
                           sums);
        std::transform(sums, sums + inner, at.get<float>(1) + i * inner,
                       [&](double sum) { return static_cast<float>(sum / divisor); });
      }
    });
  }};
}

Shape keptShape(Shape shape, Dims axes) {
  for (const int64_t axis : axes)
    shape[axis] = 1;
  return shape;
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

Task reduceTask(Reduction kind, const View &x, Dims axes) {
  if (x.dtype == DType::F32 && (kind == Reduction::Sum || kind == Reduction::Mean) && x.size() > 0)
    if (const std::optional<Shape> around = aroundAxes(x.shape, axes))
      return sumTask(kind, {*around, 1});
  Task task;
  visitWide(x.dtype, [&]<typename T>(T) { task = foldAs<T>(kind, x, keptShape(x.shape, axes)); });
  return task;
}

Tensor reduce(Reduction kind, const Tensor &x, Dims axes) {
  return runOnce(reduceTask(kind, x, axes), x, x.dtype(), keptShape(x.shape(), axes));
}

Task argReduceTask(Reduction kind, const View &x, int64_t axis) {
  const AroundAxis around(x.shape, axis);
  Task task;
  visitWide(x.dtype, [&]<typename T>(T) {
    if constexpr (kIsComplex<T>) {
      fail("complex numbers have no order");
    } else {
      task.workspace = around.length * sizeof(T);
      task.run = [=, widen = castRun(x.dtype, wideOf(x.dtype)),
                  size = sizeOf(x.dtype)](Addresses at) {
        const auto [outer, length, inner] = around;
        T *const line = at.get<T>(2);
        for (int64_t i = 0; i < outer * inner; ++i) {
          widen(at.get(0) + (i / inner * length * inner + i % inner) * size, inner, line, length);
          int64_t best = 0;
          T record = line[0];
          for (int64_t j = 1; j < length && !std::isnan(record); ++j) {
            const bool stands = kind == Reduction::Max ? record >= line[j] : record <= line[j];
            best = stands ? best : j;
            record = stands ? record : line[j];
          }
          at.get<int64_t>(1)[i] = best;
        }
      };
    }
  });
  return task;
}

Tensor argReduce(Reduction kind, const Tensor &x, int64_t axis) {
  return runOnce(argReduceTask(kind, x, axis), x, DType::I64, keptShape(x.shape(), axis));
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
      const auto isAhead = [&](int32_t a, int32_t b) {
        return line[a] > line[b] || (!(line[a] < line[b]) && rank(a) > rank(b));
      };
      // A heap is fast only for a few out of many.
      if (8 * k > around.length)
        std::ranges::sort(order, isAhead);
      else
        std::ranges::partial_sort(order, order.begin() + k, isAhead);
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

Task softmaxTask(int64_t rows, int64_t length) {
  return {[=](Addresses at) {
    parallelFor(rows, grainFor(2 * length), [&](int64_t first, int64_t last) {
      vector::softmax(at.get<float>(0) + first * length, at.get<float>(1) + first * length,
                      last - first, length);
    });
  }};
}

Tensor softmax(const Tensor &x) {
  if (!fitsFloat32(x.dtype()) || x.size() == 0)
    return plain::softmax(x);
  return runOnce(softmaxTask(x.size() / x.dim(-1), x.dim(-1)), x.cast(DType::F32), DType::F32,
                 x.shape())
      .cast(x.dtype());
}

Task standardizeTask(Dims shape, Dims axes, double epsilon) {
  const std::optional<Shape> around = aroundAxes(shape, axes);
  if (!around || around->back() != 1)
    return {};
  return {[rows = (*around)[0], length = (*around)[1], epsilon](Addresses at) {
    parallelFor(rows, grainFor(2 * length), [&](int64_t first, int64_t last) {
      vector::standardize(at.get<float>(0) + first * length, at.get<float>(3) + first * length,
                          last - first, length, static_cast<float>(epsilon), at.get<float>(1),
                          at.get<float>(2));
    });
  }};
}

Tensor standardize(const Tensor &x, Dims axes, double epsilon) {
  if (const Task task = fitsFloat32(x.dtype()) ? standardizeTask(x.shape(), axes, epsilon) : Task())
    return runOnce(task, {x.cast(DType::F32), {}, {}}, DType::F32, x.shape()).cast(x.dtype());
  const Tensor input = x.cast(fitsFloat32(x.dtype()) ? DType::F32 : DType::F64);
  const Tensor centred = binary(Binary::Sub, input, reduce(Reduction::Mean, input, axes));
  const Tensor variance = reduce(Reduction::Mean, unary(Unary::Square, centred), axes);
  const Tensor padded =
      binary(Binary::Add, variance, Tensor::ofDoubles(input.dtype(), {}, epsilon));
  return binary(Binary::Mul, centred, unary(Unary::Rsqrt, padded)).cast(x.dtype());
}

} // namespace lathe::kernels
