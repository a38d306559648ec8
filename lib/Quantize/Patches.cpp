#include "Quantize/Patches.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/ProductTask.h"

namespace lathe::quant {

using namespace nn;

bool hasPatches(Operation *op) {
  auto conv = dyn_cast<ConvOp>(op);
  if (!conv || rankOf(conv) != 4 || dimOf(conv.getInput(), -1) != dimOf(conv.getWeights(), -1))
    return false;
  const Shape image = shapeOf(conv.getInput());
  const Shape filter = shapeOf(conv.getWeights());
  const bool isPointwise = filter[1] == 1 && filter[2] == 1 && conv.getStrides() == Dims{1, 1};
  // For few outputs, copying the windows takes longer than multiplying them.
  constexpr int64_t kFewestOutputs = 32;
  return isPointwise || (isStatic(kernels::spatial(image)) && filter[0] >= kFewestOutputs);
}

Value patchesOf(Builder &b, ConvOp op, Value image) {
  const kernels::Window window = windowOf(op, shapeOf(image), shapeOf(op.getWeights()));
  for (const int64_t axis : {2, 1}) {
    const kernels::WindowAxis &along = window.realAxes()[axis - 1];
    if (along.kernelSize > 1) {
      if (along.padBefore + along.padAfter > 0)
        image = padAlong(b, image, axis, along.padBefore, along.padAfter);
      Values shifted;
      for (int64_t i = 0; i < along.kernelSize; ++i)
        shifted.push_back(
            b.slice(image, axis, i * along.dilation, (along.output - 1) * along.stride + 1));
      image = b.concat(shifted, 3);
    }
    // Unlike a strided slice, this stays on the delegate.
    if (along.stride > 1)
      image = b.make<DepthwiseConvOp>(
          image, b.fill(b.ints({1, 1, 1, dimOf(image, 3)}), DType::F32, 1), Value(),
          axis == 1 ? Shape{along.stride, 1} : Shape{1, along.stride}, Shape{1, 1}, Padding::Valid,
          Activation::None);
  }
  return image;
}

} // namespace lathe::quant
