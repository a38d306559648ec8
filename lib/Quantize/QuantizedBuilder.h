#pragma once

#include "Dialect/NN/Build/Builder.h"
#include "Quantize/Ranges.h"
#include "Quantize/Weights.h"
#include "Transforms/Legalize/Legalize.h"
#include "mlir/IR/IRMapping.h"

namespace lathe::quant {

/// A quantized module under construction. Its functions take values of the float module, and give
/// their counterparts in whatever form is asked for.
class QuantizedBuilder {
public:
  QuantizedBuilder(MLIRContext *context, const nn::TargetRules &target, const Ranges &ranges,
                   Weights &weights);

  /// In the form in which it was made.
  [[nodiscard]] Value made(Value old) const { return counterparts.lookup(old); }
  Value asFloat(Value old);
  Value as(Value old, const Quantization &quantization);
  /// Null if its range is not known.
  Value asIntegers(Value old, DType storage);
  /// `made` is a value of the new module.
  Value convert(Value made, const Quantization &quantization);

  /// Like `op`, on other operands, with its float results quantized so, or left float.
  nn::Values quantized(Operation *op, ValueRange operands,
                       const std::optional<Quantization> &result, bool asymmetricInput = false);
  /// Like `op`, with each operand as it is in the float module, but for those in `changes`.
  Operation *clone(Operation *op, const mlir::IRMapping &changes = {});
  [[nodiscard]] bool isLegal(Value result) const;
  Type typeOf(const Quantization &quantization, Type like);

  mlir::OpBuilder ops;
  nn::Builder b;
  mlir::IRMapping counterparts;
  const nn::TargetRules &target;
  const Ranges &ranges;
  Weights &weights;

private:
  /// Converts right where `made` is made, so that one conversion serves all uses.
  Value converted(Value made, Type type);

  llvm::DenseMap<std::pair<Value, Type>, Value> conversions;
};

} // namespace lathe::quant
