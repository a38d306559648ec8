#include "Kernels/Microkernels/InstructionSets.h"

#include <array>

namespace lathe::kernels::micro {

static int64_t roundUp(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

int64_t Microkernel::paddedDepth(int64_t depth) const {
  return roundUp(depth, depthStep > 0 && 4 * depth >= 3 * depthStep ? depthStep : group);
}

int64_t Microkernel::paddedWidth(int64_t columns) const { return roundUp(columns, lanes); }

int64_t Microkernel::paddedRows(int64_t rows) const { return roundUp(rows, rowStep); }

std::span<const Microkernel *const> microkernels() {
#ifdef __x86_64__
  static constexpr std::array kAll{&kPortable, &kAvx2, &kAvxVnni, &kAvx512, &kAvx512Vnni, &kAmx};
#elif defined(__aarch64__)
  static constexpr std::array kAll{&kPortable, &kNeonDot, &kNeonI8mm};
#else
  static constexpr std::array kAll{&kPortable};
#endif
  return kAll;
}

} // namespace lathe::kernels::micro
