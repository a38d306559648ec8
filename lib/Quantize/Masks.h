// An attention mask adds -1e9 or so to a score. No integer range holds both that and the scores.
#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/ShapeOps.h"

namespace lathe::quant {

/// Makes each such constant before a softmax small, though still enough to hide its score.
void tameMasks(ModuleOp module);
/// Whether that was done to this input of a softmax.
bool isMasked(Value scores);

/// The input of a softmax, with what is too far below its row's largest to matter raised to that
/// level. So its range tells what the softmax needs.
Tensor relevantScores(const Tensor &scores, bool mayBeMasked);

/// An infinite filler has no quantized form. Before a max pool, the image's own edge does as well.
nn::Values mirrorBeforeMaxPool(nn::Builder &b, nn::PadOp op);

} // namespace lathe::quant
