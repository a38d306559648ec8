#include "Kernels/Products/Parts.h"

#include "Kernels/Walk.h"

namespace lathe::kernels {

Tensor WeightStore::form(Form form, function_ref<Tensor()> make, int64_t variant) {
  Tensor &kept = forms[{form, variant}];
  if (!kept)
    kept = make();
  return kept;
}

Tensor WeightStore::packed(Form wanted, function_ref<Tensor(const Original &)> pack,
                           int64_t variant) {
  return form(
      wanted,
      [&] {
        Tensor result;
        lend([&](const Original &original) {
          result = quantization && wanted != Form::Compact && wanted != Form::Bytes
                       ? pack({dequantize(original.weights, *quantization), original.bias})
                       : pack(original);
        });
        return result;
      },
      variant);
}

void Product::applyThen(float *out, int64_t rows, int64_t columns, int64_t stride) const {
  if (then && columns == stride)
    return then(out, out, rows * stride);
  for (int64_t r = 0; then && r < rows; ++r)
    then(out + r * stride, out + r * stride, columns);
}

std::vector<int64_t> leadingOffsets(const View &view, size_t dropped) {
  std::vector<int64_t> offsets;
  const Walk<1> walk(Dims(view.shape).drop_back(dropped), {view.strides});
  walk.inOrder([&](int64_t, Walk<1>::Offsets at, int64_t length) {
    for (int64_t i = 0; i < length; ++i)
      offsets.push_back(at[0] + i * walk.steps()[0]);
  });
  return offsets;
}

int64_t paddedSize(const WindowAxis &axis) {
  return (axis.output - 1) * axis.stride + (axis.kernelSize - 1) * axis.dilation + 1;
}

bool padsTooMuch(const Window &window) {
  double padded = 1;
  double plain = 1;
  for (const WindowAxis &axis : window.axes) {
    padded *= static_cast<double>(paddedSize(axis));
    plain *= static_cast<double>(axis.input + axis.kernelSize);
  }
  return padded > 64 * plain;
}

void padLine(const WindowAxis &axis, int64_t bytes, char fill, char *line,
             function_ref<void(int64_t, char *)> convert) {
  const int64_t size = paddedSize(axis);
  const int64_t count = std::min(axis.input, size - axis.padBefore);
  std::fill_n(line, axis.padBefore * bytes, fill);
  convert(count, line + axis.padBefore * bytes);
  std::fill(line + (axis.padBefore + count) * bytes, line + size * bytes, fill);
}

} // namespace lathe::kernels
