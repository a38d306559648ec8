#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __x86_64__
#include <immintrin.h>

static bool isSupported() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
}

#pragma clang attribute push([[gnu::target("avx512f,avx512bw,avx512vl")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct Avx512 : Geometry<Microkernel::Input::Int16, 16, 2, 32> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return _mm512_add_epi32(sums, _mm512_madd_epi16(inputs, _mm512_cvtepi8_epi16(weights)));
  }
};

} // namespace

constexpr Microkernel kAvx512 = microkernelOf<Avx512>("avx512", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
