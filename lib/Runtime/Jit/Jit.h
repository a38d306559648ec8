// Turns clusters into machine code. The compiler itself is a module of its own, liblathe-jit.so,
// which is loaded only for a cluster that is not in the cache.
#pragma once

#include "Kernels/Cluster.h"

namespace lathe::jit {

/// Null if the code is not cached and cannot be compiled, as when the module is missing; and
/// always in a build without the JIT.
kernels::ClusterRun compile(const kernels::Cluster &cluster);

/// How many different clusters this process has got in each way.
struct Counts {
  int64_t compiled = 0;
  int64_t cached = 0;
};
Counts counts();

/// The function `cluster` in MLIR's vector, arith and math dialects, on vectors of `width` floats.
std::string sourceOf(const kernels::Cluster &cluster, int64_t width);

/// Machine code that runs at any page boundary, and calls nothing.
struct Code {
  std::string bytes;
  uint32_t entry = 0;
};

/// Nothing unless the cache has a sound entry for `key`.
std::optional<Code> readCache(StringRef key);
/// Gives up quietly if the folder cannot be written.
void writeCache(StringRef key, const Code &code);

} // namespace lathe::jit
