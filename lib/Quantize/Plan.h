#pragma once

#include "Quantize/Ranges.h"
#include "Quantize/Ties.h"
#include "Transforms/Legalize/Legalize.h"

namespace lathe::quant {

/// The dtype of an op's activations; nothing for floats.
using Storage = std::optional<DType>;

/// Which ops of a prepared module would compute in integers, and how wide.
class Plan {
public:
  Plan(ModuleOp prepared, const Recipe &recipe, const nn::TargetRules &target, const Ranges &ranges,
       const Ties &ties);

  [[nodiscard]] Storage askedOf(Operation *op) const;
  /// `wanted`, or less if the target has no such form of the op.
  [[nodiscard]] Storage formFor(Operation *op, Storage wanted) const;
  [[nodiscard]] Storage widthOf(Operation *op) const { return widths.lookup(op); }
  /// Whether the recipe asks for integers, but floats serve the op better.
  [[nodiscard]] bool keepsFloat(Operation *op) const { return floats.contains(op); }
  [[nodiscard]] bool isPlannedFloat(Operation *op) const {
    return widths.contains(op) && !widthOf(op);
  }
  /// The recipe's mode, or Dynamic for a layer or a lookup that is best left between floats.
  [[nodiscard]] Mode modeOf(Operation *op) const;
  /// Whether it stays float for the delegate's sake.
  [[nodiscard]] bool isCostly(Operation *op) const { return costly.contains(op); }
  [[nodiscard]] bool mindsDelegate() const {
    return target.isDelegated && !recipe.integerOnly && !recipe.ignoresCost;
  }

private:
  void findFloats(ArrayRef<Operation *> ops, const Ranges &ranges);
  void saveConversions(ModuleOp prepared, ArrayRef<Operation *> ops, const Ties &ties);
  [[nodiscard]] Storage widthForMoving(Operation *op, Storage width) const;

  const Recipe &recipe;
  const nn::TargetRules &target;
  llvm::DenseMap<Operation *, Storage> widths;
  llvm::DenseSet<Operation *> floats, hybrids, costly;
};

} // namespace lathe::quant
