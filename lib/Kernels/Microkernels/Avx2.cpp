#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __x86_64__
#include <immintrin.h>

static bool isSupported() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

#pragma clang attribute push([[gnu::target("avx2,fma")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct Avx2 : Geometry<Microkernel::Input::Int16, 8, 2, 16> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    // The product of bytes that AVX2 has saturates, so they are widened.
    return _mm256_add_epi32(sums, _mm256_madd_epi16(inputs, _mm256_cvtepi8_epi16(weights)));
  }
};

} // namespace

constexpr Microkernel kAvx2 = microkernelOf<Avx2>("avx2", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
