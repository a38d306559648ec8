#include "Dialect/NN/Build/Windows.h"

#include "Dialect/NN/IR/Ops.h"

namespace lathe::nn {

Value samePadding(Builder &b, Value size, int64_t reach, int64_t stride) {
  const Value most = b.index(reach - 1);
  return stride > 1
             ? b.max(b.sub(most, b.binary(Binary::FloorMod, b.sub(size, 1), b.index(stride))), 0.0)
             : most;
}

Value padToSame(Builder &b, Value image, const SlidingWindow &window, Term value) {
  SmallVector<Size> amounts{0, 0};
  for (auto [i, kernelSize, stride, dilation] :
       llvm::enumerate(window.kernelSize, window.strides, window.dilations)) {
    const Value total = samePadding(b, b.dim(image, static_cast<int64_t>(i) + 1),
                                    (kernelSize - 1) * dilation + 1, stride);
    const Value before = b.div(total, 2);
    amounts.append({before, b.sub(total, before)});
  }
  amounts.append({0, 0});
  return b.make<PadOp>(image, b.reshape(sizes(b, amounts), {rankOf(image), 2}),
                       value.value ? value.value : b.scalar(dtypeOf(image), value.number));
}

Values pixelsUnderTaps(Builder &b, Value image, const SlidingWindow &window, Term padValue) {
  LATHE_REQUIRE(isStatic(window.kernelSize), "the size of the window must be known");
  if (window.padding == Padding::Same)
    image = padToSame(b, image, window, padValue);
  auto whole = [](Dims spatial) { return concatDims({{1}, spatial, {1}}); };
  return elementsUnderTaps(b, image, whole(window.kernelSize), whole(window.strides),
                           whole(window.dilations));
}

Values elementsUnderTaps(Builder &b, Value x, Dims kernelSize, Dims strides, Dims dilations) {
  const Shape units = stridesOf(kernelSize);
  Values elements;
  for (int64_t tap = 0; tap < elementCount(kernelSize); ++tap) {
    Shape starts;
    Shape stops;
    for (auto [count, unit, dilation] : llvm::zip(kernelSize, units, dilations)) {
      const int64_t at = tap / unit % count;
      starts.push_back(at * dilation);
      stops.push_back(at == count - 1 ? INT32_MAX : (at - count + 1) * dilation);
    }
    elements.push_back(b.make<StridedSliceOp>(x, b.ints(starts), b.ints(stops), b.ints(strides)));
  }
  return elements;
}

} // namespace lathe::nn
