// Each input pixel is multiplied by each tap's matrix. The products are then summed where they
// fall.
#include "Kernels/BinaryKind.h"
#include "Kernels/Products/ByteProduct.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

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

/// Fills the workspace with [pixels, taps, outputs] floats, or int32 numbers.
Task productsTask(const Product &product, const Window &window) {
  const int64_t channels = product.input.dim(-1);
  const int64_t outputs = product.weights.dim(0);
  const int64_t taps = window.kernelElements();
  const int64_t rows = product.input.dim(0) * window.outputCount();
  const size_t workspace = View(DType::F32, {rows, taps, outputs}).bytes();
  Matrices matrices{outputs, taps * channels, channels, 1, {}, false};
  for (int64_t tap = 0; tap < taps; ++tap)
    matrices.parts.push_back({tap * channels, 0});
  if (product.integers)
    return {[=, sides = ByteProduct(product, matrices)](Addresses at) {
              const vector::ByteRows pixels{.count = rows,
                                            .first = at.get(Product::Input),
                                            .stride = channels,
                                            .length = channels};
              for (int64_t tap = 0; tap < taps; ++tap)
                sides.multiply({pixels}, tap, at, [&](const vector::Block &block) {
                  for (int64_t r = 0; r < block.rows; ++r)
                    std::copy_n(block.words + r * block.stride, block.columns,
                                at.get<float>(Product::Workspace) +
                                    ((block.row + r) * taps + tap) * outputs + block.column);
                });
            },
            workspace};
  return {[=, sides = RightSides(product, matrices)](Addresses at) {
            for (int64_t tap = 0; tap < taps; ++tap) {
              vector::Gemm gemm{.rows = rows,
                                .a = at.get<float>(Product::Input),
                                .aStride = channels,
                                .length = channels,
                                .result = at.get<float>(Product::Workspace) + tap * outputs,
                                .resultStride = taps * outputs};
              sides.multiply(gemm, tap, at);
            }
          },
          workspace};
}

} // namespace

Task transposeConvTask(const Product &p, const Window &window) {
  const int64_t outputs = p.weights.dim(0);
  const Task products = productsTask(p, window);
  const Contributions contributions(window);
  const int64_t pixels = std::ssize(contributions.starts) - 1;
  const int64_t sharesPerImage = window.outputCount() * window.kernelElements() * outputs;
  const vector::BinaryRun add = vector::binaryRun(Binary::Add);

  auto run = [=](Addresses at) {
    constexpr int64_t kPixelsAtOnce = 16;
    products.run(at);
    parallelFor(p.input.dim(0) * pixels, grainFor(outputs), [&](int64_t first, int64_t last) {
      const Scratch scratch((kPixelsAtOnce * outputs + vector::kMaxLanes) * sizeof(float));
      auto *const sums = scratch.as<float>();
      for (; first < last; first += kPixelsAtOnce) {
        const int64_t count = std::min(kPixelsAtOnce, last - first);
        for (int64_t i = first; i < first + count; ++i) {
          const int64_t image = i / pixels * sharesPerImage;
          const int64_t place = (i - first) * outputs;
          if (p.integers)
            contributions.sum(i % pixels, at.get<uint32_t>(Product::Workspace) + image,
                              at.get<uint32_t>(Product::Bias), outputs,
                              scratch.as<uint32_t>() + place);
          else
            contributions.sum(i % pixels, at.get<float>(Product::Workspace) + image,
                              at.get<float>(Product::Bias), outputs, sums + place);
        }
        if (p.integers) {
          vector::rescale({0, count, 0, outputs, sums, outputs}, p.integers->rescale,
                          at.get(Product::Result) + first * outputs, outputs);
          continue;
        }
        constexpr float kNothing = -0.0F;
        float *out = at.get<float>(Product::Result) + first * outputs;
        add(sums, true, &kNothing, false, out, count * outputs, p.clamp);
        p.applyThen(out, count, outputs, outputs);
      }
    });
  };
  return {run, products.workspace};
}

} // namespace lathe::kernels
