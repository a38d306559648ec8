#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace lathe::kernels {

/// target[column * targetStride + row] = source[row * sourceStride + column].
/// Always inlined, so that it compiles for its caller's instruction set.
template <typename T>
[[gnu::always_inline]] inline void transposeBlock(const T *source, int64_t sourceStride, T *target,
                                                  int64_t targetStride, int64_t rows,
                                                  int64_t columns) {
  using Bits = std::conditional_t<std::is_integral_v<T>, T, float>;
  static_assert(sizeof(T) == sizeof(Bits));
  using Four [[gnu::vector_size(4 * sizeof(T))]] = Bits;
  const int64_t wholeRows = rows / 4 * 4;
  const int64_t wholeColumns = columns / 4 * 4;
  for (int64_t row = 0; row < wholeRows; row += 4) {
    for (int64_t column = 0; column < wholeColumns; column += 4) {
      std::array<Four, 4> in{};
      for (int i = 0; i < 4; ++i)
        std::memcpy(&in[i], source + (row + i) * sourceStride + column, sizeof(Four));
      const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
      const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
      const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
      const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
      const std::array<Four, 4> out = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                                       __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                                       __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                                       __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
      for (int i = 0; i < 4; ++i)
        std::memcpy(target + (column + i) * targetStride + row, &out[i], sizeof(Four));
    }
  }
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = row < wholeRows ? wholeColumns : 0; column < columns; ++column)
      target[column * targetStride + row] = source[row * sourceStride + column];
}

} // namespace lathe::kernels
