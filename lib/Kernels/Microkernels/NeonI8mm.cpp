#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <asm/hwcap.h>
#include <sys/auxv.h>

static bool isSupported() { return getauxval(AT_HWCAP2) & HWCAP2_I8MM; }

#pragma clang attribute push([[gnu::target("i8mm")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct NeonI8mm : Geometry<Microkernel::Input::Int8, 2, 8, 32, 2> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return vmmlaq_s32(sums, vreinterpretq_s8_s32(inputs), weights);
  }
};

} // namespace

constexpr Microkernel kNeonI8mm = microkernelOf<NeonI8mm>("neon-i8mm", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
