#pragma once

#include "Kernels/Microkernels/Microkernel.h"

namespace lathe::kernels {

/// The best that the CPU has, up to the one that LATHE_ISA names. Throws for an unknown name.
const micro::Microkernel &microkernel();

/// For tests: tasks that are made from now on take this one, or with null the usual one.
void useMicrokernel(const micro::Microkernel *kernel);

} // namespace lathe::kernels
