#pragma once

#include "Autodiff/Check.h"
#include "Pipeline/Gradients.h"

namespace lathe {

/// Runs the gradient checker on a model's file, at each set of inputs, or else at seeded ones.
autodiff::WorstEntry checkGradients(const InputFile &source, const nn::Selection &selection,
                                    const Derivation &derivation, ArrayRef<NamedTensors> points,
                                    ArrayRef<std::string> dataFiles = {});

/// "'y'[2] by 'x'[0] is 1, and 1.5 by central differences"
std::string describe(const autodiff::WorstEntry &worst);

} // namespace lathe
