// Each thread keeps the few input lines under its window as padded floats. Bytes are summed as
// floats too, which hold up to 256 products of two 9-bit numbers exactly.
#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

class Depthwise {
public:
  Depthwise(const Product &product, const Window &window, PixelSource source = {})
      : source(std::move(source)), product(product), height(window.axes[1]), width(window.axes[2]),
        kernelSize(window.kernelElements()), lines(product.input.dim(0) * height.output),
        inputs(product.input.dim(-1)), outputs(product.weights.dim(-1)),
        channels(vector::panelCount(outputs) * vector::lanes()),
        run(vector::depthwiseRun(width.dilation == 1 ? width.kernelSize : 1, width.stride,
                                 width.output)),
        reach((height.kernelSize - 1) * height.dilation + 1),
        lineWords(paddedSize(width) * channels) {
    if (product.store)
      packed = product.store->packed(WeightStore::Form::Panels, [&](const auto &original) {
        Tensor panels(DType::F32, {channels, kernelSize + 1});
        pack(original.weights.template data<char>(), original.bias.template data<float>(),
             panels.mutableData<float>());
        return panels;
      });
  }

  [[nodiscard]] size_t workspace() const {
    return packed ? source.prepare.workspace : channels * (kernelSize + 1) * sizeof(float);
  }

  void operator()(Addresses at) const {
    if (source.prepare)
      source.prepare.run(at);
    if (!packed)
      pack(at.get(Product::Weights), at.get<float>(Product::Bias),
           at.get<float>(Product::Workspace));
    const float *panels = packed ? packed.data<float>() : at.get<float>(Product::Workspace);
    // Few parts, as each reads its first lines again.
    const int64_t threads = threadCount();
    const int64_t share = llvm::divideCeilSigned(lines, threads == 1 ? 1 : 2 * threads);
    parallelFor(lines, std::max(share, grainFor(width.output * channels * kernelSize / 4)),
                [&](int64_t first, int64_t last) { computeLines(at, panels, first, last); });
  }

private:
  void pack(const char *weights, const float *bias, float *panels) const {
    if (!product.integers)
      return vector::packPanels(
          {reinterpret_cast<const float *>(weights), kernelSize, outputs, outputs, 1}, bias,
          panels);
    const Scratch centred(kernelSize * outputs * sizeof(float));
    auto *numbers = centred.as<float>();
    vector::dequantize(weights, {product.weights.dtype == DType::I8}, numbers,
                       kernelSize * outputs);
    for (int64_t i = 0; i < kernelSize * outputs; ++i)
      numbers[i] -= static_cast<float>(product.integers->weightZeros[i % outputs]);
    vector::packPanels({numbers, kernelSize, outputs, outputs, 1}, bias, panels);
  }

  void readElements(const char *input, int64_t start, int64_t count, float *to) const {
    if (!product.integers)
      std::copy_n(reinterpret_cast<const float *>(input) + start, count, to);
    else
      vector::dequantize(input + start, product.integers->input, to, count);
  }

  void readPixels(Addresses at, int64_t pixel, int64_t count, float *to) const {
    if (source.make)
      return source.make(at, pixel, count, to);
    const char *input = at.get(Product::Input);
    if (inputs == channels)
      return readElements(input, pixel * inputs, count * inputs, to);
    const int64_t multiplier = outputs / inputs;
    for (; count > 0; --count, ++pixel, to += channels) {
      readElements(input, pixel * inputs, inputs, to);
      for (int64_t c = outputs; multiplier > 1 && c-- > 0;)
        to[c] = to[c / multiplier];
      std::fill(to + outputs, to + channels, 0.0F);
    }
  }

  void computeLines(Addresses at, const float *panels, int64_t first, int64_t last) const {
    using Source = vector::DepthwiseLine::Source;
    const bool isDirect = !product.integers && outputs == channels;
    const Scratch ring((reach * lineWords + width.output * channels) * sizeof(float));
    const Scratch lists(kernelSize * sizeof(Source) + reach * sizeof(int64_t));
    auto *const sources = lists.as<Source>();
    auto *const held = reinterpret_cast<int64_t *>(sources + kernelSize);
    std::fill_n(held, reach, -1);
    float *const buffer = ring.as<float>() + reach * lineWords;
    for (int64_t line = first; line < last; ++line) {
      const int64_t image = line / height.output;
      size_t count = 0;
      for (int64_t j = 0; j < height.kernelSize; ++j) {
        const int64_t y = height.source(line - image * height.output, j);
        if (y < 0 || y >= height.input)
          continue;
        const int64_t slot = y % reach;
        float *pixels = ring.as<float>() + slot * lineWords;
        if (const int64_t wanted = image * height.input + y;
            std::exchange(held[slot], wanted) != wanted)
          padLine(width, 4 * channels, 0, reinterpret_cast<char *>(pixels),
                  [&](int64_t length, char *to) {
                    readPixels(at, wanted * width.input, length, reinterpret_cast<float *>(to));
                  });
        for (int64_t k = 0; k < width.kernelSize; k += run)
          sources[count++] = {pixels + k * width.dilation * channels, j * width.kernelSize + k};
      }
      const int64_t start = line * width.output * outputs;
      vector::depthwise({{sources, count},
                         run,
                         width.stride,
                         width.output,
                         channels,
                         panels,
                         kernelSize,
                         product.integers.has_value(),
                         product.clamp,
                         isDirect ? at.get<float>(Product::Result) + start : buffer});
      finish(at, start, isDirect ? nullptr : buffer);
    }
  }

  /// `buffer` holds the line if it is not in its place yet.
  void finish(Addresses at, int64_t start, float *buffer) const {
    if (product.integers)
      return vector::rescale({0, width.output, 0, outputs, buffer, channels},
                             product.integers->rescale, at.get(Product::Result) + start, outputs);
    float *out = at.get<float>(Product::Result) + start;
    for (int64_t x = 0; buffer && x < width.output; ++x)
      std::copy_n(buffer + x * channels, outputs, out + x * outputs);
    if (product.then)
      product.then(out, out, width.output * outputs);
  }

  /// If it is set, it takes the place of the input.
  PixelSource source;
  Product product;
  WindowAxis height, width;
  int64_t kernelSize, lines, inputs, outputs;
  /// `outputs`, rounded up to whole vectors.
  int64_t channels;
  int64_t run, reach, lineWords;
  Tensor packed;
};

} // namespace

Task depthwiseTask(const Product &product, const Window &window) {
  if (window.rank > 2 || padsTooMuch(window) || (product.integers && window.kernelElements() > 256))
    return {};
  const Depthwise kernel(product, window);
  return {kernel, kernel.workspace()};
}

Task convDepthwiseTask(const Product &conv, const Window &convWindow, const Product &depthwise,
                       const Window &window) {
  // Each line takes all the convolution's weights again, so they must be few and the lines long.
  const View &between = depthwise.input;
  if (window.rank != 2 || between.bytes() < (200 << 10) || between.dim(2) < 24 ||
      conv.weights.size() > (1 << 14) || conv.weights.dim(-1) != conv.input.dim(-1) ||
      between.dim(-1) != depthwise.weights.dim(-1) || between.dim(-1) % vector::lanes() != 0 ||
      padsTooMuch(convWindow) || padsTooMuch(window))
    return {};
  const Depthwise kernel(depthwise, window, convPixels(conv, convWindow));
  return {kernel, kernel.workspace()};
}

} // namespace lathe::kernels
