#pragma once

#include "Quantize/CalibrationResult.h"
#include "Quantize/Numerics/Range.h"
#include "Quantize/Recipe.h"
#include "Transforms/Legalize/Legalize.h"

namespace lathe::quant {

/// The scale and zero point that suit each tensor of a prepared module, given what is done with it.
class Ranges {
public:
  Ranges(ModuleOp module, const CalibrationResult &calibration, const Recipe &recipe);

  /// Nothing if neither calibration nor training tells the range.
  [[nodiscard]] std::optional<Quantization> of(Value value, DType storage) const;
  [[nodiscard]] std::optional<Quantization> ofVariable(StringRef name, DType storage) const;
  /// What the tensor was seen to hold, whatever its users need of that. May be null.
  [[nodiscard]] const Summary *seen(Value value) const { return calibration.find(value); }
  /// The values outside this interval all have the same effect.
  [[nodiscard]] Interval neededOf(Value value) const { return needs.lookup(value); }
  /// Whether the tensor is never negative, and comes closer to 0 than 8 bits can follow.
  [[nodiscard]] bool nearsZero(Value value) const;
  /// Whether the tensor was seen to hold values that no range can.
  [[nodiscard]] bool overflows(Value value) const;
  /// The calibration samples that lose the most by clipping, worst first.
  [[nodiscard]] std::vector<size_t> mostClippedSamples() const;

private:
  struct Choice {
    Quantization narrow;
    Quantization wide;
    bool isTrained = false;
  };
  /// The values that have come together in a loop's place, a branch's result or a variable.
  std::optional<Choice> chooseForAll(ValueRange values) const;
  std::optional<Choice> choose(Value value);
  /// What the use would like its operand to be, if it passes it on unchanged.
  std::optional<Choice> wishOf(mlir::OpOperand &use) const;
  /// The values outside this interval all have the same effect on the use.
  Interval neededBy(mlir::OpOperand &use) const;
  void visit(mlir::Block &block);
  static std::optional<Quantization> pick(const std::optional<Choice> &choice, DType storage);

  const CalibrationResult &calibration;
  bool clips;
  bool hasIntegerInputs;
  llvm::DenseMap<Value, std::optional<Choice>> choices;
  llvm::DenseMap<Value, Interval> needs;
  llvm::StringMap<std::optional<Choice>> variables;
};

/// The scale that the target's kernel dictates for the op's result, if it does.
std::optional<Quantization> fixedResultOf(Operation *op, DType storage,
                                          const nn::TargetRules &target);
/// That of a logistic or a softmax.
Quantization probabilities(DType storage);
/// The int8 form of the grid to which training rounded, if `op` is such a rounding.
std::optional<Quantization> trainedRangeOf(Operation *op);

} // namespace lathe::quant
