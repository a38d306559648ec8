#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <asm/hwcap.h>
#include <sys/auxv.h>

static bool isSupported() { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }

#pragma clang attribute push([[gnu::target("dotprod")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct NeonDot : Geometry<Microkernel::Input::Int8, 4, 4, 32> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(inputs), weights);
  }
};

} // namespace

constexpr Microkernel kNeonDot = microkernelOf<NeonDot>("neon-dot", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
