// A file that is loaded into LiteRT in this process. Nothing is ever released, and LiteRT may
// abort, so this is for a child process alone.
#pragma once

#include "Target/LiteRT/Runtime/LiteRt.h"

namespace lathe::tfl {

struct Hooks {
  /// If set, it is given the inner tensors of each subgraph that has run.
  function_ref<void(const Observation &)> observe;
  /// If set, it is told the layer of each operator that is about to be prepared or run.
  function_ref<void(StringRef)> enter;
  /// Given each call's outputs, which are valid only meanwhile.
  function_ref<void(ArrayRef<Tensor>)> finish;
};

void runHosted(const LiteRt &liteRt, const Bytes &file, ArrayRef<Call> calls, const Hooks &hooks);

} // namespace lathe::tfl
