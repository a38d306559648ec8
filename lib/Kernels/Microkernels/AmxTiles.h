// The loops around AMX's instructions, which `Unit` supplies. Registers 0 to 3 hold sums, 4 and 5
// hold rows, and 6 and 7 weights; each is 16 rows of 64 bytes. The panels are those of VNNI.
#pragma once

#include "Kernels/Microkernels/Microkernel.h"

namespace lathe::kernels::micro {

template <typename Unit>
class AmxTiles {
  static constexpr int64_t kSide = 16, kDepth = 64;

  template <bool IsTall, bool IsWide>
  static void tile(const PanelProduct &p, int64_t row, int64_t column) {
    const int64_t stride = p.width * int64_t{sizeof(int32_t)};
    Unit::template load<0>(p.start + column, 0);
    if constexpr (IsWide)
      Unit::template load<1>(p.start + column + kSide, 0);
    if constexpr (IsTall)
      Unit::template load<2>(p.start + column, 0);
    if constexpr (IsTall && IsWide)
      Unit::template load<3>(p.start + column + kSide, 0);
    for (int64_t k = 0; k < p.depth; k += kDepth) {
      const char *a = p.a + row * p.aStride + k;
      const char *b = p.weights + k * p.width + 4 * column;
      Unit::template load<4>(a, p.aStride);
      Unit::template load<6>(b, stride);
      Unit::template multiply<0, 4, 6>();
      if constexpr (IsWide) {
        Unit::template load<7>(b + 4 * kSide, stride);
        Unit::template multiply<1, 4, 7>();
      }
      if constexpr (IsTall) {
        Unit::template load<5>(a + kSide * p.aStride, p.aStride);
        Unit::template multiply<2, 5, 6>();
      }
      if constexpr (IsTall && IsWide)
        Unit::template multiply<3, 5, 7>();
    }
    int32_t *out = static_cast<int32_t *>(p.sums) + row * p.width + column;
    Unit::template store<0>(out, stride);
    if constexpr (IsWide)
      Unit::template store<1>(out + kSide, stride);
    if constexpr (IsTall)
      Unit::template store<2>(out + kSide * p.width, stride);
    if constexpr (IsTall && IsWide)
      Unit::template store<3>(out + kSide * p.width + kSide, stride);
  }

  static void multiply(const PanelProduct &p) {
    constexpr int64_t kFewestRows = 5;
    if (p.blockDepth || p.depth % kDepth != 0 || p.rows < kFewestRows)
      return Unit::multiplyByVectors(p);
    Unit::begin();
    for (int64_t row = 0; row < p.rows; row += 2 * kSide) {
      for (int64_t column = 0; column < p.width; column += 2 * kSide) {
        const bool isWide = column + kSide < p.width;
        if (row + kSide < p.rows)
          (isWide ? tile<true, true> : tile<true, false>)(p, row, column);
        else
          (isWide ? tile<false, true> : tile<false, false>)(p, row, column);
      }
    }
    Unit::end();
  }

public:
  static constexpr Microkernel microkernel(std::string_view name, bool (*isSupported)()) {
    return {name,      isSupported, multiply, Microkernel::Input::UInt8, kSide, 4,
            4 * kSide, kSide,       kDepth};
  }
};

} // namespace lathe::kernels::micro
