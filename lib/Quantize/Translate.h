#pragma once

#include "Quantize/QuantizedBuilder.h"

namespace lathe::quant {

/// What became of an op that has float operands or results.
struct Outcome {
  Mode mode = Mode::Float;
  /// Why it stays float, if the recipe asked for more.
  enum class Obstacle : uint8_t {
    None,
    FewWeights,
    NoForm,
    NoRange,
    ComparedRange,
    NoWeights,
    Cost
  } obstacle = Obstacle::None;
};

struct Quantized {
  mlir::OwningOpRef<ModuleOp> module;
  /// From the float module's computed tensors to this one's.
  llvm::DenseMap<Value, Value> counterparts;
  /// By op of the float module.
  llvm::MapVector<Operation *, Outcome> outcomes;
};

/// Builds the quantized twin of a prepared module, which is left as it is.
Quantized translate(ModuleOp prepared, const Recipe &recipe, const nn::TargetRules &target,
                    const Ranges &ranges, Weights &weights);

} // namespace lathe::quant
