#include "Kernels/Products.h"

#include "Kernels/BinaryKind.h"
#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Products/Product.h"
#include "Kernels/Walk.h"

namespace lathe::kernels {
namespace {

Tensor swapLastAxes(const Tensor &x) {
  Shape order = iota(0, x.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return transpose(x, order);
}

/// The matrices of `a` [..., rows, depth] and `b` that each matrix of the result comes from.
struct Batches {
  Batches(const Tensor &a, const Tensor &b, int64_t columns) {
    const Dims ofA = Dims(a.shape()).drop_back(2);
    const Dims ofB = Dims(b.shape()).drop_back(2);
    const Shape batch = broadcastShapes(ofA, ofB);
    resultShape = concatDims({batch, {a.dim(-2), columns}});
    if (elementCount(resultShape) == 0)
      return;
    const Walk<2> walk(batch, {broadcastStrides(ofA, batch), broadcastStrides(ofB, batch)});
    walk.inOrder([&](int64_t, Walk<2>::Offsets at, int64_t length) {
      for (int64_t i = 0; i < length; ++i)
        sources.emplace_back(at[0] + i * walk.steps()[0], at[1] + i * walk.steps()[1]);
    });
  }

  Shape resultShape;
  std::vector<std::pair<int64_t, int64_t>> sources;
};

/// Calls `work(a, b, result)` on the elements of widened operands and of a zeroed result.
template <typename Work>
Tensor computeWide(const Tensor &a, const Tensor &b, Dims shape, const Epilogue &epilogue,
                   Work work) {
  const DType wide = wideOf(a.dtype());
  Tensor result = Tensor::zeros(wide, shape);
  visitWide(a.dtype(), [&]<typename Wide>(Wide) {
    using T = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
    work(a.cast(wide).data<T>(), b.cast(wide).data<T>(), result.mutableData<T>());
  });
  return epilogue.apply(result).cast(a.dtype());
}

/// Runs the task that `make` gives for a float32 product, if it has one. Otherwise no tensor.
Tensor inFloat32(const Tensor &x, const Tensor &weights, const Epilogue &epilogue, Dims shape,
                 function_ref<Task(Product &)> make) {
  if (!fitsFloat32(x.dtype()) || x.size() == 0 || weights.size() == 0 || elementCount(shape) == 0)
    return {};
  Product product{
      {DType::F32, x.shape()}, {DType::F32, weights.shape()}, clampOf(epilogue.activation)};
  const Task task = make(product);
  if (!task)
    return {};
  const Tensor bias = epilogue.bias ? epilogue.bias.cast(DType::F32) : Tensor();
  return runOnce(task, {x.cast(DType::F32), weights.cast(DType::F32), bias, {}}, DType::F32, shape)
      .cast(x.dtype());
}

} // namespace

Tensor Epilogue::apply(const Tensor &product) const {
  return bias ? binary(Binary::Add, product, bias.cast(product.dtype()), activation)
              : activate(activation, product);
}

Tensor plain::matmul(const Tensor &a, const Tensor &b, bool transposeA, bool transposeB,
                     const Epilogue &epilogue) {
  const Tensor left = transposeA ? swapLastAxes(a) : a;
  const Tensor right = transposeB ? swapLastAxes(b) : b;
  const int64_t rows = left.dim(-2);
  const int64_t depth = left.dim(-1);
  const int64_t columns = right.dim(-1);
  const Batches batches(left, right, columns);
  return computeWide(left, right, batches.resultShape, epilogue, [&](auto *x, auto *y, auto *out) {
    for (const auto &[ofA, ofB] : batches.sources)
      for (int64_t row = 0; row < rows; ++row, out += columns)
        for (int64_t k = 0; k < depth; ++k)
          for (int64_t column = 0; column < columns; ++column)
            out[column] +=
                x[(ofA * rows + row) * depth + k] * y[(ofB * depth + k) * columns + column];
  });
}

Tensor matmul(const Tensor &a, const Tensor &b, bool transposeA, bool transposeB,
              const Epilogue &epilogue) {
  const View left = transposeA ? View(a).withLastAxesSwapped() : a;
  const View right = transposeB ? View(b).withLastAxesSwapped() : b;
  const Shape shape =
      concatDims({broadcastShapes(Dims(left.shape).drop_back(2), Dims(right.shape).drop_back(2)),
                  {left.dim(-2), right.dim(-1)}});
  const Tensor fast = inFloat32(a, b, epilogue, shape, [&](Product &product) {
    product.input = {DType::F32, left.shape, left.strides};
    product.weights = {DType::F32, right.shape, right.strides};
    return matmulTask(product);
  });
  return fast ? fast : plain::matmul(a, b, transposeA, transposeB, epilogue);
}

Tensor plain::conv(const Tensor &x, const Tensor &filter, const Window &window,
                   const Epilogue &epilogue) {
  const int64_t channels = x.dim(-1);
  const int64_t outputs = filter.dim(0);
  const int64_t depth = filter.dim(-1);
  const int64_t perGroup = outputs / (channels / depth);
  const Shape shape = window.resultShape(x.dim(0), outputs);
  return computeWide(x, filter, shape, epilogue, [&](auto *in, auto *weights, auto *out) {
    for (int64_t pixel = 0; pixel < x.dim(0) * window.outputCount(); ++pixel, out += outputs)
      window.forTaps(pixel, [&](int64_t tap, int64_t source) {
        for (int64_t o = 0; o < outputs; ++o)
          for (int64_t c = 0; c < depth; ++c)
            out[o] += in[source * channels + o / perGroup * depth + c] *
                      weights[(o * window.kernelElements() + tap) * depth + c];
      });
  });
}

Tensor conv(const Tensor &x, const Tensor &filter, const Window &window, const Epilogue &epilogue) {
  const Tensor fast = inFloat32(x, filter, epilogue, window.resultShape(x.dim(0), filter.dim(0)),
                                [&](Product &product) { return convTask(product, window); });
  return fast ? fast : plain::conv(x, filter, window, epilogue);
}

Tensor plain::depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                            const Epilogue &epilogue) {
  Shape order = iota(0, filter.rank());
  std::swap(order.front(), order.back());
  return plain::conv(x, transpose(filter, order), window, epilogue);
}

Tensor depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                     const Epilogue &epilogue) {
  const Tensor fast = inFloat32(x, filter, epilogue, window.resultShape(x.dim(0), filter.dim(-1)),
                                [&](Product &product) { return depthwiseTask(product, window); });
  return fast ? fast : plain::depthwiseConv(x, filter, window, epilogue);
}

Tensor plain::transposeConv(const Tensor &x, const Tensor &filter, const Window &window,
                            Dims resultShape, const Epilogue &epilogue) {
  const int64_t channels = x.dim(-1);
  const int64_t outputs = filter.dim(0);
  return computeWide(x, filter, resultShape, epilogue, [&](auto *in, auto *weights, auto *out) {
    for (int64_t pixel = 0; pixel < x.dim(0) * window.outputCount(); ++pixel, in += channels)
      window.forTaps(pixel, [&](int64_t tap, int64_t target) {
        for (int64_t o = 0; o < outputs; ++o)
          out[target * outputs + o] = std::inner_product(
              in, in + channels, weights + (o * window.kernelElements() + tap) * channels,
              out[target * outputs + o]);
      });
  });
}

Tensor transposeConv(const Tensor &x, const Tensor &filter, const Window &window, Dims resultShape,
                     const Epilogue &epilogue) {
  const Tensor fast = inFloat32(x, filter, epilogue, resultShape, [&](Product &product) {
    return transposeConvTask(product, window);
  });
  return fast ? fast : plain::transposeConv(x, filter, window, resultShape, epilogue);
}

} // namespace lathe::kernels
