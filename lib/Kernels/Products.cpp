#include "Kernels/Products.h"

#include "Kernels/Elementwise.h"
#include "Kernels/Movement.h"
#include "Kernels/Vector/Vector.h"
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

/// A product's operands and result in float32.
struct Floats {
  Floats(const Tensor &x, const Tensor &weights, const Epilogue &epilogue, Dims shape)
      : x(x.cast(DType::F32)), weights(weights.cast(DType::F32)),
        bias(epilogue.bias ? epilogue.bias.cast(DType::F32)
                           : Tensor::zeros(DType::F32, shape.back())),
        clamp(clampOf(epilogue.activation)), result(DType::F32, shape) {}

  Tensor x, weights, bias;
  Interval clamp;
  Tensor result;
};

bool takesVectorPath(const Tensor &a, const Tensor &b) {
  return fitsFloat32(a.dtype()) && a.size() > 0 && b.size() > 0;
}

bool isPointwise(const Window &window) {
  return llvm::all_of(window.axes, [](const WindowAxis &a) { return a.taps * a.stride == 1; });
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
  if (!takesVectorPath(a, b))
    return plain::matmul(a, b, transposeA, transposeB, epilogue);
  const Tensor left = transposeA ? swapLastAxes(a) : a;
  const int64_t depth = left.dim(-1);
  const int64_t columns = b.dim(transposeB ? -2 : -1);
  Batches batches(left, b, columns);
  int64_t rows = left.dim(-2);
  if (b.size() == depth * columns) {
    rows = left.size() / depth;
    batches.sources.resize(1);
  }
  Floats floats(left, b, epilogue, batches.resultShape);
  const auto count = static_cast<int64_t>(batches.sources.size());
  parallelFor(count, grainFor(rows * depth * columns / 16), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const auto [ofA, ofB] = batches.sources[i];
      vector::gemm({.rows = rows,
                    .columns = columns,
                    .depth = depth,
                    .a = floats.x.data<float>() + ofA * rows * depth,
                    .b = floats.weights.data<float>() + ofB * depth * columns,
                    .transposeB = transposeB,
                    .bias = floats.bias.data<float>(),
                    .clamp = floats.clamp,
                    .result = floats.result.mutableData<float>() + i * rows * columns,
                    .resultStride = columns});
    }
  });
  return floats.result.cast(a.dtype());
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
                      weights[(o * window.tapCount() + tap) * depth + c];
      });
  });
}

Tensor conv(const Tensor &x, const Tensor &filter, const Window &window, const Epilogue &epilogue) {
  if (!takesVectorPath(x, filter))
    return plain::conv(x, filter, window, epilogue);
  const int64_t channels = x.dim(-1);
  const int64_t outputs = filter.dim(0);
  const int64_t width = filter.dim(-1);
  const int64_t groups = channels / width;
  const int64_t perGroup = outputs / groups;
  const int64_t depth = window.tapCount() * width;
  Floats floats(x, filter, epilogue, window.resultShape(x.dim(0), outputs));
  for (int64_t group = 0; group < groups; ++group) {
    const float *in = floats.x.data<float>() + group * width;
    auto gatherPatch = [&](int64_t pixel, int64_t first, int64_t last, float *patch) {
      float *filled = patch;
      window.forTaps(pixel, [&](int64_t tap, int64_t source) {
        const int64_t begin = std::max(first, tap * width);
        const int64_t end = std::min(last, (tap + 1) * width);
        if (begin >= end)
          return;
        std::fill(filled, patch + begin - first, 0.0F);
        filled = std::copy_n(in + source * channels + begin - tap * width, end - begin,
                             patch + begin - first);
      });
      std::fill(filled, patch + last - first, 0.0F);
    };
    vector::gemm({.rows = x.dim(0) * window.outputCount(),
                  .columns = perGroup,
                  .depth = depth,
                  .a = groups == 1 && isPointwise(window) ? in : nullptr,
                  .gatherRow = gatherPatch,
                  .b = floats.weights.data<float>() + group * perGroup * depth,
                  .transposeB = true,
                  .bias = floats.bias.data<float>() + group * perGroup,
                  .clamp = floats.clamp,
                  .result = floats.result.mutableData<float>() + group * perGroup,
                  .resultStride = outputs});
  }
  return floats.result.cast(x.dtype());
}

Tensor plain::depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                            const Epilogue &epilogue) {
  Shape order = iota(0, filter.rank());
  std::swap(order.front(), order.back());
  return plain::conv(x, transpose(filter, order), window, epilogue);
}

Tensor depthwiseConv(const Tensor &x, const Tensor &filter, const Window &window,
                     const Epilogue &epilogue) {
  if (!takesVectorPath(x, filter))
    return plain::depthwiseConv(x, filter, window, epilogue);
  const int64_t channels = filter.dim(-1);
  const int64_t multiplier = channels / x.dim(-1);
  const Tensor repeated =
      multiplier == 1 ? x : broadcastTo(x.reshaped({x.size(), 1}), {x.size(), multiplier});
  Floats floats(repeated, filter, epilogue, window.resultShape(x.dim(0), channels));
  const int64_t pixels = x.dim(0) * window.outputCount();
  parallelFor(pixels, grainFor(filter.size() / 4), [&](int64_t first, int64_t last) {
    std::vector<vector::Tap> taps(window.tapCount());
    for (int64_t pixel = first; pixel < last; ++pixel) {
      size_t count = 0;
      window.forTaps(pixel, [&](int64_t tap, int64_t source) {
        taps[count++] = {floats.x.data<float>() + source * channels,
                         floats.weights.data<float>() + tap * channels};
      });
      vector::sumTaps({taps.data(), count}, floats.bias.data<float>(), floats.clamp,
                      floats.result.mutableData<float>() + pixel * channels, channels);
    }
  });
  return floats.result.cast(x.dtype());
}

Tensor transposeConv(const Tensor &x, const Tensor &filter, const Window &window, Dims resultShape,
                     const Epilogue &epilogue) {
  LATHE_REQUIRE(isFloat(x.dtype()), "a transposed convolution needs floats, not ", x.dtype());
  const DType dtype = fitsFloat32(x.dtype()) ? DType::F32 : DType::F64;
  const int64_t outputs = filter.dim(0);
  const int64_t taps = window.tapCount();
  const int64_t pixels = x.dim(0) * window.outputCount();
  // What each input pixel adds under each tap: [pixels, outputs, taps].
  const Tensor shares =
      matmul(x.cast(dtype).reshaped({pixels, x.dim(-1)}),
             filter.cast(dtype).reshaped({outputs * taps, x.dim(-1)}), false, true, {});
  Tensor result = Tensor::zeros(dtype, resultShape);
  auto spread = [&]<typename T>(T *out) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel)
      window.forTaps(pixel, [&](int64_t tap, int64_t target) {
        const T *share = shares.data<T>() + pixel * outputs * taps + tap;
        for (int64_t o = 0; o < outputs; ++o)
          out[target * outputs + o] += share[o * taps];
      });
  };
  if (dtype == DType::F32)
    spread(result.mutableData<float>());
  else
    spread(result.mutableData<double>());
  return epilogue.apply(result).cast(x.dtype());
}

} // namespace lathe::kernels
