// A convolution is a matrix product whose rows are found, not gathered: once the input is padded,
// the pixels under a window lie at the same distances from its first, wherever it is.
#include "Kernels/Products/ByteProduct.h"
#include "Support/Parallel.h"

namespace lathe::kernels {
namespace {

/// One group's channels of the input as a product reads them: padded, and for a hybrid one rounded.
class Source {
public:
  Source(const Product &product, const Window &window)
      : window(window), batch(product.input.dim(0)), channels(product.input.dim(-1)),
        width(product.weights.dim(-1)), dtype(product.multipliesBytes() ? DType::I8 : DType::F32) {
    isCopy = product.hybrid || width != channels ||
             llvm::any_of(window.axes, [](const WindowAxis &a) { return a.padAfter > 0; });
    for (size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = isCopy ? paddedSize(window.axes[i]) : window.axes[i].input;
    copyBytes = isCopy ? aligned(View(dtype, concatDims({batch, sizes, width})).bytes()) : 0;
    workspace = copyBytes + (product.hybrid ? batch * sizeof(vector::RunCode) : 0);
    const View places =
        over(batch, [](const WindowAxis &a) { return std::pair(a.output, a.stride); });
    if (!places.isDense())
      rowOffsets = leadingOffsets(places, 1);
    const View taps =
        over(1, [](const WindowAxis &a) { return std::pair(a.kernelSize, a.dilation); });
    const bool joinsLines = window.axes[2].dilation == 1;
    segments = leadingOffsets(taps, joinsLines ? 2 : 1);
    length = joinsLines ? window.axes[2].kernelSize * width : width;
  }

  /// The left side for `count` pixels of the result.
  [[nodiscard]] vector::Gemm floatRows(Addresses at, int64_t first, int64_t count) const {
    return {.rows = count,
            .a = at.get<float>(place()) + (rowOffsets.empty() ? first * width : 0),
            .aStride = width,
            .rowOffsets = rowOffsets.empty() ? nullptr : rowOffsets.data() + first,
            .segments = segments,
            .length = length};
  }

  [[nodiscard]] ByteProduct::Rows byteRows(Addresses at) const {
    return {{batch * window.outputCount(), at.get(place()), width,
             rowOffsets.empty() ? nullptr : rowOffsets.data(), segments, length},
            codesAt(at),
            window.outputCount()};
  }

  void fill(const Product &product, int64_t group, Addresses at) const {
    if (!isCopy)
      return;
    if (product.hybrid && group == 0)
      findCodes(product, at);
    const auto &[depth, height, across] = window.axes;
    const int64_t pixelBytes = width * static_cast<int64_t>(sizeOf(dtype));
    const int64_t lineBytes = sizes[2] * pixelBytes;
    parallelFor(
        batch * sizes[0] * sizes[1], grainFor(sizes[2] * width), [&](int64_t i, int64_t last) {
          for (; i < last; ++i) {
            const int64_t y = i % sizes[1] - height.padBefore;
            const int64_t z = i / sizes[1] % sizes[0] - depth.padBefore;
            const int64_t image = i / sizes[1] / sizes[0];
            const int64_t line = (image * depth.input + z) * height.input + y;
            const vector::RunCode *code = product.hybrid ? codesAt(at) + image : nullptr;
            const auto zero = static_cast<char>(
                code ? code->zero : (product.integers ? product.integers->input.zero : 0));
            char *padded = at.get(Product::Workspace) + i * lineBytes;
            if (y < 0 || y >= height.input || z < 0 || z >= depth.input)
              std::fill_n(padded, lineBytes, zero);
            else
              padLine(across, pixelBytes, zero, padded, [&](int64_t count, char *to) {
                convert(at, code, line * across.input * channels + group * width, count, to);
              });
          }
        });
  }

  size_t workspace;

private:
  [[nodiscard]] Product::Address place() const {
    return isCopy ? Product::Workspace : Product::Input;
  }

  [[nodiscard]] vector::RunCode *codesAt(Addresses at) const {
    return workspace > copyBytes
               ? reinterpret_cast<vector::RunCode *>(at.get(Product::Workspace) + copyBytes)
               : nullptr;
  }

  /// A view of these pixels, with the size and the step on each axis that a function gives.
  template <typename SizeAndStep>
  [[nodiscard]] View over(int64_t images, SizeAndStep sizeAndStepOf) const {
    View view(dtype, concatDims({images, sizes, width}));
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto [size, step] = sizeAndStepOf(window.axes[i]);
      view.shape[i + 1] = size;
      view.strides[i + 1] *= step;
    }
    return view;
  }

  void findCodes(const Product &product, Addresses at) const {
    const int64_t size = product.input.size() / batch;
    for (int64_t image = 0; image < batch; ++image)
      codesAt(at)[image] =
          runCodeOf(at.get<float>(Product::Input) + image * size, size, product.hybrid->asymmetric);
  }

  void convert(Addresses at, const vector::RunCode *code, int64_t start, int64_t count,
               char *to) const {
    const int64_t size = static_cast<int64_t>(sizeOf(dtype));
    const int64_t run = width == channels ? count * width : width;
    for (int64_t done = 0; done < count * width; done += run, start += channels)
      if (code)
        vector::roundToBytes(at.get<float>(Product::Input) + start, *code, true, to + done, run);
      else
        std::copy_n(at.get(Product::Input) + start * size, run * size, to + done * size);
  }

  Window window;
  int64_t batch, channels, width;
  DType dtype;
  bool isCopy;
  std::array<int64_t, 3> sizes;
  size_t copyBytes;
  int64_t length;
  std::vector<int64_t> rowOffsets, segments;
};

Matrices groupsOf(const Product &product, const Window &window) {
  const int64_t groups = product.input.dim(-1) / product.weights.dim(-1);
  const int64_t depth = window.kernelElements() * product.weights.dim(-1);
  Matrices matrices{product.weights.dim(0) / groups, depth, depth, 1};
  for (int64_t group = 0; group < groups; ++group)
    matrices.parts.push_back({group * matrices.columns * depth, group * matrices.columns});
  return matrices;
}

} // namespace

Task convTask(const Product &product, const Window &window) {
  if (padsTooMuch(window))
    return {};
  if (Task task = winogradTask(product, window))
    return task;
  const Source source(product, window);
  const Matrices matrices = groupsOf(product, window);
  const int64_t pixels = product.input.dim(0) * window.outputCount();
  const int64_t outputs = product.weights.dim(0);
  const int64_t groups = std::ssize(matrices.parts);
  if (product.multipliesBytes())
    return {[=, sides = ByteProduct(product, matrices)](Addresses at) {
              for (int64_t group = 0; group < groups; ++group) {
                source.fill(sides.product, group, at);
                sides.multiplyInto(source.byteRows(at), group, at, group * outputs / groups,
                                   outputs);
              }
            },
            source.workspace};
  return {[=, sides = RightSides(product, matrices)](Addresses at) {
            for (int64_t group = 0; group < groups; ++group) {
              source.fill(sides.product, group, at);
              vector::Gemm gemm = source.floatRows(at, 0, pixels);
              sides.multiplyInto(gemm, group, at, group * outputs / groups, outputs);
            }
          },
          source.workspace};
}

PixelSource convPixels(const Product &product, const Window &window) {
  const auto source = std::make_shared<const Source>(product, window);
  const auto sides = std::make_shared<const RightSides>(product, groupsOf(product, window));
  return {{[=](Addresses at) { source->fill(sides->product, 0, at); }, source->workspace},
          [=](Addresses at, int64_t first, int64_t count, float *out) {
            std::array<char *, Product::Workspace> into{};
            into[Product::Result] = reinterpret_cast<char *>(out);
            vector::Gemm gemm = source->floatRows(at, first, count);
            const ThreadLimit alone(1);
            sides->multiplyInto(gemm, 0, into.data(), 0, sides->product.weights.dim(0));
          }};
}

} // namespace lathe::kernels
