// How far results may differ for rounding alone, measured by disturbing the operands.
#pragma once

#include "Interpreter/Executor.h"
#include "Verify/Compare.h"

namespace lathe {

/// Adds to `options` that each computed float is off by a small share of `tolerance` wherever it is
/// read. An odd `round` has the errors of the one before, negated, so one of them passes a ReLU.
nn::ExecutorOptions withRoundingNoise(nn::ExecutorOptions options, Tolerance tolerance,
                                      unsigned round);

/// Whether it rounds a float input to 8 bits, at a scale that each runtime picks in its own way.
bool hasDynamicRange(Operation *op);
/// With these options, each row that such an op takes is off by up to half a step.
nn::ExecutorOptions withDynamicRangeNoise();

/// How much the result of a product that rounds its float input to 8 bits depends on that rounding.
double noiseOfDynamicRange(Operation *op, nn::Inputs operands, const Tensor &result);

} // namespace lathe
