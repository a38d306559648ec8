// Each result of a tile carries a rounding error of the size of the tile's largest pixel, even one
// outside its window. So a result whose own pixels are far smaller is computed again without it.
#include "Kernels/Products/Parts.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

using llvm::divideCeilSigned;

class Winograd {
public:
  Winograd(const Product &product, const Window &window, int size)
      : product(product), height(window.axes[1]), width(window.axes[2]), size(size),
        places((size + 2) * (size + 2)), inputs(product.input.dim(-1)),
        outputs(product.weights.dim(0)), down(divideCeilSigned(height.output, int64_t{size})),
        across(divideCeilSigned(width.output, int64_t{size})),
        tiles(product.input.dim(0) * down * across),
        matrixSize(vector::panelCount(outputs) * vector::panelSize(inputs)) {}

  /// In units of one multiply-add of the direct way, as measured on one core with AVX2.
  [[nodiscard]] double cost() const {
    constexpr double kFetchingAWeight = 11;
    constexpr double kTransformingAnElement = 9;
    const auto count = static_cast<double>(tiles);
    return static_cast<double>(places) *
           (std::max(count, kFetchingAWeight) * static_cast<double>(inputs * outputs) +
            count * static_cast<double>(inputs + outputs) * kTransformingAnElement);
  }

  Task task() && {
    zeros = Tensor::zeros(DType::F32, std::max(inputs, outputs));
    weights = product.store->packed(
        size == 2 ? WeightStore::Form::Winograd2 : WeightStore::Form::Winograd4,
        [&](const WeightStore::Original &original) { return transform(original.weights); });
    return {*this};
  }

  void operator()(Addresses at) const {
    // A chunk's factors should stay in the cache, but each chunk fetches all the weights.
    constexpr int64_t kCachedWords = 1 << 16;
    const int64_t wanted =
        std::clamp<int64_t>(kCachedWords / (places * (inputs + outputs)) / 6 * 6, 24, 96);
    const int64_t threads = threadCount();
    const int64_t chunks = tiles <= 64 ? 1 : divideCeilSigned(tiles, wanted * threads) * threads;
    const int64_t chunk = divideCeilSigned(tiles, chunks);
    parallelFor(tiles, chunk,
                [&](int64_t first, int64_t last) { compute(at, first, last - first); });
  }

private:
  Tensor transform(const Tensor &filter) const {
    const int64_t lanes = vector::lanes();
    Tensor result(DType::F32, {places, matrixSize});
    parallelFor(outputs / lanes, grainFor(places * inputs * lanes), [&](int64_t s, int64_t last) {
      const Scratch panel(vector::panelSize(9 * inputs) * sizeof(float));
      for (; s < last; ++s) {
        vector::packPanels(
            {filter.data<float>() + s * lanes * 9 * inputs, 9 * inputs, 1, lanes, 9 * inputs},
            nullptr, panel.as<float>());
        vector::winogradWeights(size, panel.as<float>(), inputs,
                                result.mutableData<float>() + s * vector::panelSize(inputs),
                                matrixSize);
      }
    });
    return result;
  }

  struct Corner {
    int64_t image, y, x;
  };
  [[nodiscard]] Corner cornerOf(int64_t tile) const {
    return {tile / across / down, tile / across % down * size, tile % across * size};
  }

  /// A tile, with a bit for each of its results.
  struct Job {
    int64_t tile;
    /// Those that this pass gives, and those that are left for later ones.
    uint32_t now, later;
  };
  using Pixels = std::array<const float *, 36>;

  static bool isNear(int32_t magnitude, int32_t largest) {
    constexpr int32_t kFactorOf256 = 8 << 23;
    return largest - magnitude <= kFactorOf256;
  }

  [[nodiscard]] Job jobFor(int64_t tile) const {
    const auto [image, y, x] = cornerOf(tile);
    Job job{tile, 0, 0};
    for (int64_t i = 0; i < std::min<int64_t>(size, height.output - y); ++i)
      job.later |= ((1U << std::min<int64_t>(size, width.output - x)) - 1) << (i * size);
    return job;
  }

  /// Takes the results that are near the largest among those left, and hides all other pixels.
  void narrow(Job &job, Pixels &pixels) const {
    auto forWindows = [&](uint32_t results, auto visit) {
      for (int i = 0; i < size * size; ++i)
        for (int tap = 0; tap < 9 && (results >> i & 1); ++tap)
          visit(i, (i / size + tap / 3) * (size + 2) + i % size + tap % 3);
    };
    std::array<int32_t, 36> magnitudes;
    for (int64_t i = 0; i < places; ++i)
      magnitudes[i] = vector::magnitude(pixels[i], inputs);
    std::array<int32_t, 16> windows{};
    forWindows(job.later,
               [&](int i, int pixel) { windows[i] = std::max(windows[i], magnitudes[pixel]); });
    const int32_t largest = std::ranges::max(windows);
    job.now = 0;
    for (int i = 0; i < size * size; ++i)
      job.now |= job.later & (uint32_t{isNear(windows[i], largest)} << i);
    const Pixels all = pixels;
    pixels.fill(zeros.data<float>());
    forWindows(job.now, [&](int, int pixel) { pixels[pixel] = all[pixel]; });
  }

  void read(const float *input, Job &job, float *factors, int64_t stride) const {
    const auto [image, top, left] = cornerOf(job.tile);
    Pixels pixels;
    const float **next = pixels.data();
    for (int64_t y = top - height.padBefore, i = 0; i < size + 2; ++i, ++y)
      for (int64_t x = left - width.padBefore, j = 0; j < size + 2; ++j, ++x)
        *next++ = y >= 0 && y < height.input && x >= 0 && x < width.input
                      ? input + ((image * height.input + y) * width.input + x) * inputs
                      : zeros.data<float>();
    const int32_t largest = vector::winogradInput(size, pixels.data(), inputs, factors, stride);
    // Each window holds one of these pixels, which are the middles of results.
    const int64_t lastRow = std::min<int64_t>(size, height.output - top);
    const int64_t lastColumn = std::min<int64_t>(size, width.output - left);
    bool isEven = true;
    for (const int64_t i : {int64_t{1}, lastRow})
      for (const int64_t j : {int64_t{1}, lastColumn})
        isEven = isEven && isNear(vector::magnitude(pixels[i * (size + 2) + j], inputs), largest);
    job.now = job.later;
    if (!isEven) {
      narrow(job, pixels);
      vector::winogradInput(size, pixels.data(), inputs, factors, stride);
    }
    job.later &= ~job.now;
  }

  void write(Addresses at, const Job &job, const float *products, int64_t stride) const {
    const auto [image, y, x] = cornerOf(job.tile);
    const int64_t start = ((image * height.output + y) * width.output + x) * outputs;
    const float *bias = at.get<float>(Product::Bias);
    const float *addend = at.get<float>(Product::Addend);
    const vector::WinogradOutput part{products,
                                      stride,
                                      outputs,
                                      bias ? bias : zeros.data<float>(),
                                      product.clamp,
                                      job.now,
                                      width.output * outputs,
                                      addend ? addend + start : nullptr,
                                      at.get<float>(Product::Result) + start};
    vector::winogradOutput(size, part);
    for (int i = 0; product.then && i < size * size; ++i)
      if (job.now >> i & 1)
        product.applyThen(part.out + i / size * part.lineStride + i % size * outputs, 1, outputs,
                          0);
  }

  void compute(Addresses at, int64_t first, int64_t count) const {
    const Scratch list(count * sizeof(Job));
    auto *const jobs = list.as<Job>();
    for (int64_t i = 0; i < count; ++i)
      jobs[i] = jobFor(first + i);
    for (; count > 0;
         count =
             std::remove_if(jobs, jobs + count, [](const Job &job) { return !job.later; }) - jobs)
      pass(at, jobs, count);
  }

  /// The loops here are parallel only if there is one chunk.
  void pass(Addresses at, Job *jobs, int64_t count) const {
    // An odd number of cache lines apart, so that a tile's places do not compete for one set.
    auto spaced = [](int64_t words) { return (divideCeilSigned(words, int64_t{16}) | 1) * 16; };
    const int64_t inStride = spaced(count * inputs);
    const int64_t outStride = spaced(count * outputs);
    const Scratch scratch(places * (inStride + outStride) * sizeof(float));
    auto *const factors = scratch.as<float>();
    float *const products = factors + places * inStride;
    parallelFor(count, grainFor(places * inputs), [&](int64_t i, int64_t last) {
      for (; i < last; ++i)
        read(at.get<float>(Product::Input), jobs[i], factors + i * inputs, inStride);
    });
    parallelFor(places, 2, [&](int64_t place, int64_t last) {
      const ThreadLimit alone(1);
      for (; place < last; ++place)
        vector::gemm({.rows = count,
                      .columns = outputs,
                      .a = factors + place * inStride,
                      .aStride = inputs,
                      .length = inputs,
                      .panels = weights.data<float>() + place * matrixSize,
                      .result = products + place * outStride,
                      .resultStride = outputs});
    });
    parallelFor(count, grainFor(places * outputs), [&](int64_t i, int64_t last) {
      for (; i < last; ++i)
        write(at, jobs[i], products + i * outputs, outStride);
    });
  }

  Product product;
  WindowAxis height, width;
  int size;
  int64_t places, inputs, outputs, down, across, tiles, matrixSize;
  Tensor zeros, weights;
};

} // namespace

Task winogradTask(const Product &product, const Window &window) {
  const int64_t inputs = product.input.dim(-1);
  const int64_t outputs = product.weights.dim(0);
  const bool fits = window.rank == 2 && llvm::all_of(window.realAxes(), [](const WindowAxis &a) {
                      return a.kernelSize == 3 && a.stride == 1 && a.dilation == 1;
                    });
  if (!fits || !product.store || product.multipliesBytes() || inputs != product.weights.dim(-1) ||
      inputs % vector::lanes() != 0 || outputs % vector::lanes() != 0)
    return {};
  Winograd small(product, window, 2);
  Winograd large(product, window, 4);
  Winograd &best = small.cost() < large.cost() ? small : large;
  const auto pixels = static_cast<double>(product.input.dim(0) * window.outputCount());
  if (best.cost() > 0.85 * pixels * static_cast<double>(product.weights.size()))
    return {};
  return std::move(best).task();
}

} // namespace lathe::kernels
