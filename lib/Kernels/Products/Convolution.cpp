// A convolution is a matrix product whose rows are found, not gathered: once the input is padded,
// the pixels under a window lie at the same distances from its first, wherever it is.
#include "Kernels/BinaryKind.h"
#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// One group's channels of the input as a gemm reads them: padded, in words.
class Source {
public:
  Source(const Product &product, const Window &window, int64_t width, int64_t words)
      : window(window), batch(product.input.dim(0)), channels(product.input.dim(-1)), width(width),
        words(words) {
    isCopy = product.integers || width != channels ||
             llvm::any_of(window.axes, [](const WindowAxis &a) { return a.padAfter > 0; });
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = isCopy ? paddedSize(window.axes[i]) : window.axes[i].input;
  }

  [[nodiscard]] size_t workspace() const {
    return isCopy ? View(DType::F32, concatDims({batch, sizes, words})).bytes() : 0;
  }

  /// A view of these pixels, with the size and the step on each axis that a function gives.
  template <typename SizeAndStep>
  [[nodiscard]] View over(int64_t images, SizeAndStep sizeAndStepOf) const {
    View view(DType::F32, concatDims({images, sizes, words}));
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto [size, step] = sizeAndStepOf(window.axes[i]);
      view.shape[i + 1] = size;
      view.strides[i + 1] *= step;
    }
    return view;
  }

  [[nodiscard]] const float *start(Addresses at) const {
    return at.get<float>(isCopy ? Product::Workspace : Product::Input);
  }

  void fill(const Product &product, int64_t group, Addresses at) const {
    if (!isCopy)
      return;
    const auto &[depth, height, across] = window.axes;
    const int64_t lineWords = sizes[2] * words;
    auto *const padded = at.get<float>(Product::Workspace);
    parallelFor(batch * sizes[0] * sizes[1], grainFor(lineWords), [&](int64_t i, int64_t last) {
      for (; i < last; ++i) {
        const int64_t y = i % sizes[1] - height.padBefore;
        const int64_t z = i / sizes[1] % sizes[0] - depth.padBefore;
        const int64_t image = i / sizes[1] / sizes[0];
        const int64_t line = (image * depth.input + z) * height.input + y;
        if (y < 0 || y >= height.input || z < 0 || z >= depth.input)
          std::fill_n(padded + i * lineWords, lineWords, 0.0F);
        else
          padLine(across, words, padded + i * lineWords, [&](int64_t count, float *to) {
            convert(product, at, line * across.input * channels + group * width, count, to);
          });
      }
    });
  }

private:
  void convert(const Product &product, Addresses at, int64_t start, int64_t count,
               float *to) const {
    if (product.integers)
      return widenPixels(at.get(Product::Input) + start, product.integers->input, count, width,
                         channels, to);
    const float *from = at.get<float>(Product::Input) + start;
    if (width == channels)
      std::copy_n(from, count * width, to);
    else
      for (int64_t i = 0; i < count; ++i)
        std::copy_n(from + i * channels, width, to + i * width);
  }

  Window window;
  int64_t batch, channels, width, words;
  bool isCopy;
  std::array<int64_t, 3> sizes;
};

/// For each pixel of an image, the rows of [pixels under the window, taps] that add to it.
struct Contributions {
  explicit Contributions(const Window &window) {
    const auto &[depth, height, width] = window.axes;
    starts.resize(depth.input * height.input * width.input + 2);
    auto forAll = [&](auto visit) {
      for (int64_t pixel = 0; pixel < window.outputCount(); ++pixel)
        window.forTaps(pixel, [&](int64_t tap, int64_t target) {
          visit(pixel * window.kernelElements() + tap, target);
        });
    };
    forAll([&](int64_t, int64_t target) { ++starts[target + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    rows.resize(starts.back());
    forAll([&](int64_t row, int64_t target) { rows[starts[target + 1]++] = row; });
    starts.pop_back();
  }

  template <typename T>
  void sum(int64_t pixel, const T *shares, const T *bias, int64_t channels, T *out) const {
    bias ? std::copy_n(bias, channels, out) : std::fill_n(out, channels, T());
    for (int64_t i = starts[pixel]; i < starts[pixel + 1]; ++i)
      std::transform(out, out + channels, shares + rows[i] * channels, out, std::plus<T>());
  }

  std::vector<int64_t> starts;
  std::vector<int64_t> rows;
};

RightSides groupsOf(const Product &product, const Window &window) {
  const int64_t width = product.weights.dim(-1);
  const int64_t groups = product.input.dim(-1) / width;
  const int64_t perGroup = product.weights.dim(0) / groups;
  const int64_t depth = window.kernelElements() * width;
  std::vector<RightSides::Part> parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back({group * perGroup * depth, group * perGroup});
  return {product, {perGroup, depth, window.kernelElements(), width, 1}, parts};
}

struct Convolution {
  Convolution(const Product &product, const Window &window)
      : sides(groupsOf(product, window)), words(sides.words()),
        source(product, window, product.weights.dim(-1), words), outputs(product.weights.dim(0)) {
    const View places = source.over(
        product.input.dim(0), [](const WindowAxis &a) { return std::pair(a.output, a.stride); });
    if (!places.isDense())
      rowOffsets = leadingOffsets(places, 1);
    const View kernelSize =
        source.over(1, [](const WindowAxis &a) { return std::pair(a.kernelSize, a.dilation); });
    const bool joinsLines = window.axes[2].dilation == 1;
    segments = leadingOffsets(kernelSize, joinsLines ? 2 : 1);
    length = joinsLines ? window.axes[2].kernelSize * words : words;
  }

  /// The left side for `count` pixels of the result.
  [[nodiscard]] vector::Gemm rows(Addresses at, int64_t first, int64_t count) const {
    return {.rows = count,
            .a = source.start(at) + (rowOffsets.empty() ? first * words : 0),
            .aStride = words,
            .rowOffsets = rowOffsets.empty() ? nullptr : rowOffsets.data() + first,
            .segments = segments,
            .length = length};
  }

  RightSides sides;
  int64_t words;
  Source source;
  int64_t outputs, length;
  std::vector<int64_t> rowOffsets, segments;
};

} // namespace

Task convTask(const Product &product, const Window &window) {
  if (padsTooMuch(window))
    return {};
  if (Task task = winogradTask(product, window))
    return task;
  const Convolution conv(product, window);
  const int64_t pixels = product.input.dim(0) * window.outputCount();
  const int64_t groups = product.input.dim(-1) / product.weights.dim(-1);
  auto run = [=](Addresses at) {
    for (int64_t group = 0; group < groups; ++group) {
      conv.source.fill(conv.sides.product, group, at);
      vector::Gemm gemm = conv.rows(at, 0, pixels);
      conv.sides.multiplyInto(gemm, group, at, group * conv.outputs / groups, conv.outputs);
    }
  };
  return {run, conv.source.workspace()};
}

PixelSource convPixels(const Product &product, const Window &window) {
  const auto conv = std::make_shared<const Convolution>(product, window);
  return {{[conv](Addresses at) { conv->source.fill(conv->sides.product, 0, at); },
           conv->source.workspace()},
          [conv](Addresses at, int64_t first, int64_t count, float *out) {
            std::array<char *, Product::Workspace> into{};
            into[Product::Result] = reinterpret_cast<char *>(out);
            vector::Gemm gemm = conv->rows(at, first, count);
            const ThreadLimit alone(1);
            conv->sides.multiplyInto(gemm, 0, into.data(), 0, conv->outputs);
          }};
}

Task transposeConvTask(const Product &product, const Window &window) {
  const int64_t batch = product.input.dim(0);
  const int64_t channels = product.input.dim(-1);
  const int64_t outputs = product.weights.dim(0);
  const int64_t kernelSize = window.kernelElements();
  const int64_t rows = batch * window.outputCount();
  std::vector<RightSides::Part> parts;
  for (int64_t tap = 0; tap < kernelSize; ++tap)
    parts.push_back({tap * channels, 0});
  const RightSides sides(product, {outputs, kernelSize * channels, 1, channels, 1}, parts, false);
  const int64_t words = sides.words();
  const Contributions contributions(window);
  const auto pixels = static_cast<int64_t>(contributions.starts.size()) - 1;
  const size_t forShares = aligned(View(DType::F32, {rows, kernelSize, outputs}).bytes());
  const int64_t sharesPerImage = window.outputCount() * kernelSize * outputs;
  const vector::BinaryRun add = vector::binaryRun(Binary::Add);

  auto run = [=](Addresses at) {
    const Product &p = sides.product;
    auto *const shares = at.get<float>(Product::Workspace);
    float *const wide = shares + forShares / sizeof(float);
    if (p.integers)
      widenPixels(at.get(Product::Input), p.integers->input, rows, channels, channels, wide);
    for (int64_t tap = 0; tap < kernelSize; ++tap) {
      vector::Gemm gemm{.rows = rows,
                        .a = p.integers ? wide : at.get<float>(Product::Input),
                        .aStride = words,
                        .length = words,
                        .result = shares + tap * outputs,
                        .resultStride = kernelSize * outputs};
      sides.multiply(gemm, tap, at);
    }
    parallelFor(batch * pixels, grainFor(outputs), [&](int64_t first, int64_t last) {
      const Scratch sums((outputs + vector::kMaxLanes) * sizeof(float));
      for (int64_t i = first; i < last; ++i) {
        const float *ofImage = shares + i / pixels * sharesPerImage;
        if (p.integers) {
          contributions.sum(i % pixels, reinterpret_cast<const uint32_t *>(ofImage),
                            at.get<uint32_t>(Product::Bias), outputs, sums.as<uint32_t>());
          vector::rescale({0, 1, 0, outputs, sums.as<float>(), 0}, p.integers->rescale,
                          at.get(Product::Result) + i * outputs, 0);
          continue;
        }
        constexpr float kNothing = -0.0F;
        float *out = at.get<float>(Product::Result) + i * outputs;
        contributions.sum(i % pixels, ofImage, at.get<float>(Product::Bias), outputs,
                          sums.as<float>());
        add(sums.as<float>(), true, &kNothing, false, out, outputs, p.clamp);
        if (p.then)
          p.then(out, out, outputs);
      }
    });
  };
  return {run, forShares + (product.integers ? rows * words * sizeof(float) : 0)};
}

} // namespace lathe::kernels
