#include "Kernels/Microkernels/InstructionSets.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

static bool isSupported() {
  unsigned features = 0, unused = 0;
  return lathe::kernels::micro::kAvx2.isSupported() &&
         __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && (features & bit_AVXVNNI);
}

#pragma clang attribute push([[gnu::target("avx2,fma,avxvnni")]], apply_to = function)
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct AvxVnni : Geometry<Microkernel::Input::UInt8, 8, 4, 16> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return _mm256_dpbusd_avx_epi32(sums, inputs, weights);
  }
};

} // namespace

constexpr Microkernel kAvxVnni = microkernelOf<AvxVnni>("avx-vnni", isSupported);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
