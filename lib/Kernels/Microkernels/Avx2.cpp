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

/// With 4-bit weights it does not saturate.
struct Avx2Blocks : Geometry<Microkernel::Input::UInt8, 8, 4, 16> {
  static constexpr int64_t kShortDepth = 32;
  static constexpr int kSums = 10;

  [[gnu::always_inline]] static Bytes nibbles(Bytes both, bool high) {
    const __m256i withSigns = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
    return _mm256_shuffle_epi8(withSigns,
                               (high ? Bytes(_mm256_srli_epi16(both, 4)) : both) & int8_t{15});
  }
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    return _mm256_add_epi16(sums, _mm256_maddubs_epi16(inputs, weights));
  }
  /// The scales are for weights in the high half of a byte.
  [[gnu::always_inline]] static Ints widen(Ints sums) {
    return _mm256_madd_epi16(sums, _mm256_set1_epi16(16));
  }
};

constexpr Microkernel kAvx2Blocks = microkernelOf<Avx2Blocks>("avx2", isSupported);

} // namespace

constexpr Microkernel kAvx2 = microkernelOf<Avx2>("avx2", isSupported, &kAvx2Blocks);

} // namespace lathe::kernels::micro
#pragma clang attribute pop
#endif
