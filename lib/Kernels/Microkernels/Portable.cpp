#include "Kernels/Microkernels/InstructionSets.h"
#include "Kernels/Microkernels/Tiles.h"

namespace lathe::kernels::micro {
namespace {

struct Portable : Geometry<Microkernel::Input::Int16, 4, 2, 16> {
  [[gnu::always_inline]] static Ints dot(Ints sums, Ints inputs, Bytes weights) {
    using Wide = Vec<uint32_t, 8>;
    const Wide products =
        __builtin_convertvector(__builtin_bit_cast(Vec<int16_t, 8>, inputs), Wide) *
        __builtin_convertvector(weights, Wide);
    return __builtin_bit_cast(Ints, __builtin_bit_cast(Vec<uint32_t, 4>, sums) +
                                        (__builtin_shufflevector(products, products, 0, 2, 4, 6) +
                                         __builtin_shufflevector(products, products, 1, 3, 5, 7)));
  }
};

} // namespace

constexpr Microkernel kPortable = microkernelOf<Portable>("portable", [] { return true; });

} // namespace lathe::kernels::micro
