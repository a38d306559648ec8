// The steps between import and export. Each keeps the model's meaning up to float rounding, and
// throws if it finds the model at fault.
#pragma once

#include "Transforms/PassRunner.h"
#include "Transforms/Rules.h"

namespace lathe::nn {

/// Makes a constant of each variable that only the initializer writes.
void freezeVariables(ModuleOp module);
/// Brings ops into the forms that the later steps expect, and drops those that do nothing.
void simplify(ModuleOp module);
/// Finds what exporters spell as arithmetic: GELU, swish, hard-swish, layer norm, softmax.
void recognize(ModuleOp module);
/// Fuses and reorders ops so that fewer and cheaper ones remain.
void optimize(ModuleOp module);
/// The same, but for rewrites that would make tensors of different sizes share one scale.
void optimizeForIntegers(ModuleOp module);

/// x * w -> transpose(w * x) in the transformers where XNNPACK runs that faster.
void putWeightsFirst(ModuleOp module);
/// Undoes that: every other step looks for a layer's weights in its second operand.
void putWeightsLast(ModuleOp module);

/// Rules that only tidy reshapes, transposes, slices and casts. They never make an op less legal.
void addLayoutRules(Rules &rules);
void addAlgebraRules(Rules &rules);
void addRecognitionRules(Rules &rules);
void addFusionRules(Rules &rules);

// The stretches that every pipeline has, in their order.
Pass freezingPass();
Passes loweringPasses();
Passes optimizerPasses(bool forIntegers);

/// Unless it `freezes`, variables that nothing writes stay variables.
mlir::OwningOpRef<ModuleOp> optimizedForSession(mlir::OwningOpRef<ModuleOp> reference,
                                                bool freezes = true);

} // namespace lathe::nn
