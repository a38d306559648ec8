// What verification does once two graphs have disagreed.
#pragma once

#include "Interpreter/Executor.h"
#include "Verify/Compare.h"
#include "Verify/Runners.h"

namespace lathe {

/// The inner tensors of the candidate, over all trials.
using Trace = ArrayRef<Observation>;
/// Runs the reference, with the given hooks.
using Replay = function_ref<void(const nn::ExecutorOptions &)>;

/// Options under which the reference takes the candidate's side at every near tie.
///
/// An argmax, a comparison or a rounding turns a rounding error into any difference at all. So each
/// such op of the reference is handed the candidate's version of its operand, if the candidate has
/// a tensor within tolerance of it. The op itself, and all before and after it, is still checked.
nn::ExecutorOptions followingTies(ModuleOp reference, Trace candidate, nn::ExecutorOptions options,
                                  Tolerance tolerance);

/// The first layer of the reference whose values the candidate's layer of that name lacks, or "".
std::string firstDifferingLayer(Replay reference, Trace candidate,
                                const nn::ExecutorOptions &options, Tolerance tolerance);

} // namespace lathe
