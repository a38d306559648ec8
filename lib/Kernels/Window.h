#pragma once

#include "Kernels/Kinds.h"
#include "Tensor/Shape.h"

namespace lathe::kernels {

/// How a window slides along one spatial axis. `input`, and then all that follows from it, may be
/// kDynamic.
struct WindowAxis {
  int64_t input = 1;
  int64_t kernelSize = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t output = 1;
  int64_t padBefore = 0;
  int64_t padAfter = 0;

  WindowAxis() = default;
  /// Throws if a size is not positive or the window does not fit.
  WindowAxis(int64_t input, int64_t kernelSize, int64_t stride, int64_t dilation, Padding padding);

  /// The input position under `tap` at output position `place`; outside [0, input) in the padding.
  [[nodiscard]] int64_t source(int64_t place, int64_t tap) const {
    return place * stride - padBefore + tap * dilation;
  }
};

/// A window over one to three spatial axes. Missing leading ones have size 1.
struct Window {
  std::array<WindowAxis, 3> axes;
  size_t rank = 0;

  /// Without `dilations` they are 1.
  Window(Dims input, Dims kernelSize, Dims strides, Dims dilations, Padding padding);

  [[nodiscard]] ArrayRef<WindowAxis> realAxes() const { return ArrayRef(axes).take_back(rank); }
  [[nodiscard]] Shape resultShape(int64_t batch, int64_t channels) const;
  [[nodiscard]] int64_t kernelElements() const {
    return axes[0].kernelSize * axes[1].kernelSize * axes[2].kernelSize;
  }
  [[nodiscard]] int64_t outputCount() const {
    return axes[0].output * axes[1].output * axes[2].output;
  }

  /// Calls `visit(tap, inputPixel)` for each tap of `outputPixel` that is not in the padding.
  /// Pixels are flat positions that count through the batch too.
  template <typename Visitor>
  void forTaps(int64_t outputPixel, Visitor &&visit) const {
    const auto &[depth, height, width] = axes;
    const int64_t line = outputPixel / width.output;
    const int64_t plane = line / height.output;
    const int64_t image = plane / depth.output;
    for (int64_t i = 0; i < depth.kernelSize; ++i) {
      const int64_t z = depth.source(plane - image * depth.output, i);
      for (int64_t j = 0; j < height.kernelSize && z >= 0 && z < depth.input; ++j) {
        const int64_t y = height.source(line - plane * height.output, j);
        const int64_t start = ((image * depth.input + z) * height.input + y) * width.input;
        for (int64_t k = 0; k < width.kernelSize && y >= 0 && y < height.input; ++k)
          if (const int64_t x = width.source(outputPixel - line * width.output, k);
              x >= 0 && x < width.input)
            visit((i * height.kernelSize + j) * width.kernelSize + k, start + x);
      }
    }
  }
};

/// The sizes between the first and the last: an image's spatial ones, or a filter's taps.
inline Dims spatial(Dims shape) { return shape.drop_front().drop_back(); }

/// The order that takes [batch, size0, block0, size1, block1, ..., rest] to
/// [block0, block1, ..., batch, size0, size1, ..., rest].
Shape blocksFirst(int64_t count);

} // namespace lathe::kernels
