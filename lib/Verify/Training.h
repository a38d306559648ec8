// What verification must know of the signatures that --trainable adds.
#pragma once

#include "Verify/Diagnose.h"
#include "Verify/Samples.h"

namespace lathe {

/// Inputs for `function` if it is "set_weights": a little less than the model's own weights. With
/// random ones, rounding errors would explode in the runs that follow.
std::optional<Tensors> nearbyWeights(FuncOp function, const nn::ExecutorOptions &options);

/// The tolerance for an output of `trial`. A step of training is small beside the weights, so those
/// of "get_weights" are held to the size of their change.
Tolerance toleranceOfOutput(ArrayRef<Trial> trials, const Trial &trial, size_t output,
                            Tolerance usual);

/// Adds to `options` that the reference takes the candidate's value for each of Adam's averages,
/// where the two agree.
///
/// Adam divides a gradient by its own size, so one that is only a rounding error moves its weight a
/// whole step, either way. The averages, and what is done with them, are still checked.
void followAverages(ModuleOp reference, Trace candidate, nn::ExecutorOptions &options,
                    Tolerance tolerance);

} // namespace lathe
