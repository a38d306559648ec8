#pragma once

#include "Driver/Verify/Diagnose.h"

namespace lathe {

/// Two ways to round a quantized op may differ by a step, and later ops would magnify that. With
/// these options the reference takes the candidate's stored numbers wherever that is all that
/// differs, so each op is judged alone. They are `options` if neither graph is quantized.
nn::ExecutorOptions followingRoundings(ModuleOp reference, ModuleOp candidate, Replay replay,
                                       nn::ExecutorOptions options);

} // namespace lathe
