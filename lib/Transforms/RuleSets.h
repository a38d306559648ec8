// The rules that only `optimize` applies.
#pragma once

#include "Transforms/Rules.h"

namespace lathe::nn {

/// Constant factors and offsets move into the weights and biases of layers.
void addScaleRules(Rules &rules);
/// Transposes move past elementwise ops, until a product takes them in.
void addTransposeRules(Rules &rules);
/// They also cross the cut of a projection into heads. This undoes the projection rules.
void addHeadTransposeRules(Rules &rules);
/// Reshapes, broadcasts and dequantization move later, where they cancel or cost less.
void addSinkRules(Rules &rules);
void addSliceRules(Rules &rules);
/// These want each projection whole, so they run after its bias and scale are folded in.
void addProjectionRules(Rules &rules);
/// Not for integers, where columns that share a scale must keep their relative sizes.
void addHeadRules(Rules &rules);
void addMaskRules(Rules &rules);

} // namespace lathe::nn
