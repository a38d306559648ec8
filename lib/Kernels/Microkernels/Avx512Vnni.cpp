#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __x86_64__
#include <immintrin.h>

static bool isSupported() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}

#pragma clang attribute push([[gnu::target("avx512f,avx512bw,avx512vnni")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct Avx512Vnni : Geometry<Microkernel::Input::UInt8, 16, 4, 32> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return _mm512_dpbusd_epi32(sums, inputs, weights);
  }
};

} // namespace

constexpr Microkernel kAvx512Vnni = microkernelOf<Avx512Vnni>("avx512-vnni", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
