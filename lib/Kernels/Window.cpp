#include "Kernels/Window.h"

namespace lathe::kernels {

WindowAxis::WindowAxis(int64_t input, int64_t kernelSize, int64_t stride, int64_t dilation,
                       Padding padding)
    : input(input), kernelSize(kernelSize), stride(stride), dilation(dilation) {
  auto sane = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
  LATHE_REQUIRE((sane(kernelSize) || kernelSize == kDynamic) && sane(stride) && sane(dilation),
                "window sizes, strides and dilations must be positive");
  if (input == kDynamic || kernelSize == kDynamic) {
    output = kDynamic;
    padBefore = padAfter = padding == Padding::Same ? kDynamic : 0;
    return;
  }
  const int64_t reach = (kernelSize - 1) * dilation + 1;
  if (padding == Padding::Valid) {
    output = addDims(input - reach, stride) / stride;
    LATHE_REQUIRE(output >= 0, "a window of ", reach, " does not fit an input of ", input);
    return;
  }
  output = addDims(input, stride - 1) / stride;
  const int64_t total = std::max<int64_t>(0, (output - 1) * stride - input + reach);
  padBefore = total / 2;
  padAfter = total - padBefore;
}

Window::Window(Dims input, Dims kernelSize, Dims strides, Dims dilations, Padding padding)
    : rank(input.size()) {
  LATHE_REQUIRE(rank >= 1 && rank <= axes.size() && kernelSize.size() == rank &&
                    strides.size() == rank && (dilations.empty() || dilations.size() == rank),
                "a window of ", show(kernelSize), " with strides ", show(strides),
                " does not suit the spatial sizes ", show(input));
  for (size_t i = 0; i < rank; ++i)
    axes[axes.size() - rank + i] = WindowAxis(input[i], kernelSize[i], strides[i],
                                              dilations.empty() ? 1 : dilations[i], padding);
}

Shape Window::resultShape(int64_t batch, int64_t channels) const {
  Shape shape{batch};
  for (const WindowAxis &axis : realAxes())
    shape.push_back(axis.output);
  shape.push_back(channels);
  return shape;
}

Shape blocksFirst(int64_t count) {
  Shape order;
  for (int64_t i = 0; i < count; ++i)
    order.push_back(2 * i + 2);
  order.push_back(0);
  for (int64_t i = 0; i <= count; ++i)
    order.push_back(2 * i + 1);
  return order;
}

} // namespace lathe::kernels
