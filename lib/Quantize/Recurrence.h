// Recurrent layers, in which an error is fed back at every step.
#pragma once

#include "Dialect/NN/Build/Lstm.h"
#include "Quantize/Quality.h"
#include "Quantize/Quantizer.h"

namespace lathe::quant {

/// prepare() for integers, with recurrent layers in the target's own forms, unless `statistics`
/// were gathered without those.
void prepareWithRecurrence(ModuleOp module, const nn::TargetRules &target,
                           const Statistics &statistics);

/// A fused LSTM with activations of that storage and a 16-bit cell. Nothing if a range is not
/// known.
nn::Values buildIntegerLstm(QuantizedBuilder &builder, Operation *op, DType storage);

/// `recipe`, with 16 bits for the int8 layers that carry a state from step to step, if that is
/// clearly better and leaves no more in floats.
Recipe withWideState(Quantizer &quantizer, const Recipe &recipe, const Evaluator &evaluator);

} // namespace lathe::quant
