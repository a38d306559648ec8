#pragma once

#include "Verify/Diagnose.h"

namespace lathe {

bool isQuantizedGraph(ModuleOp module);

/// Two ways to round a quantized op may differ by a step, and later ops would magnify that. With
/// these options the reference takes the candidate's numbers wherever that is all that differs, so
/// each op is judged alone.
nn::ExecutorOptions followingRoundings(Trace candidate, nn::ExecutorOptions options,
                                       Tolerance tolerance);

} // namespace lathe
