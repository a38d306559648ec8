// What liblathe-jit.so exports.
#pragma once

#include <cstddef>
#include <cstdint>

/// Compiles the MLIR function `cluster` for a CPU, and hands its code to `take`. It does not call
/// `take` if that fails.
extern "C" void lathe_jit_compile_v1(const char *source, const char *cpu, const char *features,
                                     void (*take)(void *context, const char *code, size_t size,
                                                  uint32_t entry),
                                     void *context);
