// What the product tasks are built from.
#pragma once

#include "Kernels/Products/Product.h"

namespace lathe::kernels {

/// The offset of each element of the leading axes of `view`, all but the last `dropped`.
std::vector<int64_t> leadingOffsets(const View &view, size_t dropped);

/// How far a window reads along an axis, from the start of the padding.
int64_t paddedSize(const WindowAxis &axis);
/// Whether the padding would dwarf the input, as with a huge dilation.
bool padsTooMuch(const Window &window);
/// Writes one line of pixels of `bytes` each, with bytes of `fill` around it: `convert(count, to)`
/// writes the first `count` of the input.
void padLine(const WindowAxis &axis, int64_t bytes, char fill, char *line,
             function_ref<void(int64_t count, char *to)> convert);

/// Several matrices of one shape within a product's weights.
struct Matrices {
  struct Part {
    int64_t offset;
    /// The channel of the result that its first column is.
    int64_t channel;
  };

  int64_t columns, columnStride;
  int64_t depth, depthStride;
  std::vector<Part> parts;
  bool addsBias = true;
};

/// Those as the right sides of a float gemm.
class RightSides {
public:
  RightSides(const Product &product, Matrices matrices);

  /// Runs `gemm`, which has all but its right side.
  void multiply(vector::Gemm &gemm, size_t part, Addresses at) const;
  /// The same for a `gemm` that has only its left side. It is finished as the product says, into
  /// the elements of the result from `offset` on.
  void multiplyInto(vector::Gemm &gemm, size_t part, Addresses at, int64_t offset,
                    int64_t stride) const;

  const Product product;

private:
  void pack(const char *weights, const float *bias, const Matrices::Part &part, int64_t column,
            int64_t columns, float *panels) const;
  Tensor compact(const WeightStore::Original &original, const Quantization &quantization) const;
  void expand(int64_t column, int64_t columns, float *panels) const;
  [[nodiscard]] int64_t compactPanelBytes() const;

  Matrices layout;
  int64_t panelSize;
  /// Absent if the weights are packed while they are used.
  Tensor packed;
  /// If not 0, `packed` is compact: each block of this depth has its scales and then its integers.
  int64_t blockDepth = 0;
  bool nibbles = false;
};

/// Makes any pixels of a float convolution of one group, once `prepare` has run.
struct PixelSource {
  Task prepare;
  std::function<void(Addresses, int64_t first, int64_t count, float *out)> make;
};
PixelSource convPixels(const Product &product, const Window &window);

/// No task unless it should be faster than the direct way.
Task winogradTask(const Product &product, const Window &window);

} // namespace lathe::kernels
