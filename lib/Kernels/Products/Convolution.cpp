// A convolution is a matrix product whose rows are found, not gathered: once the input is padded,
// the pixels under a window lie at the same distances from its first, wherever it is.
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

  /// Each axis of the window, with the steps that `stepOf` gives in pixels.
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

  const float *read(const Product &product, int64_t group, Addresses at) const {
    if (!isCopy)
      return at.get<float>(Product::Input);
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
    return padded;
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
          visit(pixel * window.tapCount() + tap, target);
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

} // namespace

Task convTask(const Product &product, const Window &window) {
  if (padsTooMuch(window))
    return {};
  if (Task task = winogradTask(product, window))
    return task;
  const int64_t batch = product.input.dim(0);
  const int64_t outputs = product.weights.dim(0);
  const int64_t width = product.weights.dim(-1);
  const int64_t groups = product.input.dim(-1) / width;
  const int64_t perGroup = outputs / groups;
  const int64_t depth = window.tapCount() * width;
  std::vector<RightSides::Part> parts;
  for (int64_t group = 0; group < groups; ++group)
    parts.push_back({group * perGroup * depth, group * perGroup});
  const RightSides sides(product, {perGroup, depth, window.tapCount(), width, 1}, parts);
  const int64_t words = sides.words();
  const Source source(product, window, width, words);

  const int64_t rows = batch * window.outputCount();
  const View places =
      source.over(batch, [](const WindowAxis &a) { return std::pair(a.output, a.stride); });
  const std::vector<int64_t> rowOffsets =
      places.isDense() ? std::vector<int64_t>() : leadingOffsets(places, 1);
  const View taps =
      source.over(1, [](const WindowAxis &a) { return std::pair(a.taps, a.dilation); });
  const bool joinsLines = window.axes[2].dilation == 1;
  const std::vector<int64_t> segments = leadingOffsets(taps, joinsLines ? 2 : 1);
  const int64_t length = joinsLines ? window.axes[2].taps * words : words;

  auto run = [=](Addresses at) {
    for (int64_t group = 0; group < groups; ++group) {
      vector::Gemm gemm{.rows = rows,
                        .a = source.read(sides.product, group, at),
                        .aStride = words,
                        .rowOffsets = rowOffsets.empty() ? nullptr : rowOffsets.data(),
                        .segments = segments,
                        .length = length};
      sides.multiplyInto(gemm, group, at, group * perGroup, outputs);
    }
  };
  return {run, source.workspace()};
}

Task transposeConvTask(const Product &product, const Window &window) {
  const int64_t batch = product.input.dim(0);
  const int64_t channels = product.input.dim(-1);
  const int64_t outputs = product.weights.dim(0);
  const int64_t taps = window.tapCount();
  const int64_t rows = batch * window.outputCount();
  std::vector<RightSides::Part> parts;
  for (int64_t tap = 0; tap < taps; ++tap)
    parts.push_back({tap * channels, 0});
  const RightSides sides(product, {outputs, taps * channels, 1, channels, 1}, parts, false);
  const int64_t words = sides.words();
  const Contributions contributions(window);
  const auto pixels = static_cast<int64_t>(contributions.starts.size()) - 1;
  const size_t forShares = aligned(View(DType::F32, {rows, taps, outputs}).bytes());
  const int64_t sharesPerImage = window.outputCount() * taps * outputs;
  const vector::BinaryRun add = vector::binaryRun(Binary::Add);

  auto run = [=](Addresses at) {
    const Product &p = sides.product;
    auto *const shares = at.get<float>(Product::Workspace);
    float *const wide = shares + forShares / sizeof(float);
    if (p.integers)
      widenPixels(at.get(Product::Input), p.integers->input, rows, channels, channels, wide);
    for (int64_t tap = 0; tap < taps; ++tap) {
      vector::Gemm gemm{.rows = rows,
                        .a = p.integers ? wide : at.get<float>(Product::Input),
                        .aStride = words,
                        .length = words,
                        .result = shares + tap * outputs,
                        .resultStride = taps * outputs};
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
