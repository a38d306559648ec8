#include "Kernels/Products/Parts.h"

#include "Kernels/Walk.h"

namespace lathe::kernels {

Tensor WeightStore::form(Form form, function_ref<Tensor()> make) {
  Tensor &kept = forms[form];
  if (!kept)
    kept = make();
  return kept;
}

Tensor WeightStore::packed(Form wanted, function_ref<Tensor(const Original &)> pack) {
  return form(wanted, [&] {
    Tensor result;
    lend([&](const Original &original) {
      result = quantization && wanted != Form::Compact
                   ? pack({dequantize(original.weights, *quantization), original.bias})
                   : pack(original);
    });
    return result;
  });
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

void widenPixels(const char *in, const vector::ByteCode &code, int64_t pixels, int64_t width,
                 int64_t stride, float *out) {
  auto *halves = reinterpret_cast<int16_t *>(out);
  if (width == stride && width % 2 == 0)
    return vector::widen(in, code, halves, pixels * width);
  const int flip = code.isSigned ? 0x80 : 0;
  const int zero = code.zero + flip;
  for (; pixels > 0; --pixels, in += stride, halves += width + width % 2) {
    if (width >= 16)
      vector::widen(in, code, halves, width);
    else
#pragma clang loop unroll(disable) vectorize(disable)
      for (int64_t i = 0; i < width; ++i)
        halves[i] = static_cast<int16_t>((static_cast<uint8_t>(in[i]) ^ flip) - zero);
    if (width % 2)
      halves[width] = 0;
  }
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

void padLine(const WindowAxis &axis, int64_t words, float *line,
             function_ref<void(int64_t, float *)> convert) {
  const int64_t size = paddedSize(axis);
  const int64_t count = std::min(axis.input, size - axis.padBefore);
  std::fill_n(line, axis.padBefore * words, 0.0F);
  convert(count, line + axis.padBefore * words);
  std::fill(line + (axis.padBefore + count) * words, line + size * words, 0.0F);
}

} // namespace lathe::kernels
