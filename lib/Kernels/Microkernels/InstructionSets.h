#pragma once

#include "Kernels/Microkernels/Microkernel.h"

namespace lathe::kernels::micro {

extern const Microkernel kPortable;
extern const Microkernel kAvx2, kAvxVnni, kAvx512, kAvx512Vnni, kAmx;
extern const Microkernel kNeonDot, kNeonI8mm;

} // namespace lathe::kernels::micro
