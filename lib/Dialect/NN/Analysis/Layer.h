#pragma once

#include "Dialect/NN/IR/Ops.h"
#include "mlir/IR/PatternMatch.h"

namespace lathe::nn {

/// A matmul or any convolution, seen as weights, a bias and an activation.
class Layer {
public:
  /// False as a bool if `op` is none of them.
  explicit Layer(Operation *op);

  explicit operator bool() const { return op != nullptr; }
  [[nodiscard]] Operation *operation() const { return op; }
  [[nodiscard]] Value input() const { return op->getOperand(0); }
  [[nodiscard]] Value weights() const { return op->getOperand(1); }
  /// Null if it has none.
  [[nodiscard]] Value bias() const;
  [[nodiscard]] Activation activation() const;
  /// The axis of the weights that runs over the result's channels.
  [[nodiscard]] int64_t channelAxis() const;
  [[nodiscard]] int64_t channels() const { return dimOf(weights(), channelAxis()); }
  /// Whether it is a layer, with constant float32 weights that no other op reads.
  [[nodiscard]] bool hasOwnWeights() const;

  /// The weights, multiplied or divided by a vector with a number for each channel.
  Value scaledWeights(Builder &b, Binary kind, Value vector) const;
  /// The same layer with other parameters. `bias` may be null.
  Value rebuild(Builder &b, Value weights, Value bias, Activation activation) const;
  /// Changes them in place.
  void setParameters(mlir::RewriterBase &rewriter, Value weights, Value bias) const;

private:
  [[nodiscard]] Values operandsWith(Value weights, Value bias) const;
  [[nodiscard]] unsigned biasPosition() const { return isa<TransposeConvOp>(op) ? 3 : 2; }

  Operation *op;
};

/// The bias and the activation of `layer`, as ops of their own after `product`.
Value addEpilogue(Builder &b, const Layer &layer, Value product);

/// The matmul that makes `value` for one user, if it has no bias and no activation.
MatmulOp matchBareProduct(Value value);
/// The transpose of the bare product of `op`, as a product.
Value reversed(Builder &b, MatmulOp op);
/// The same product, given the operand at `side` with its last two axes swapped.
Value withSwappedOperand(Builder &b, MatmulOp op, unsigned side, Value swapped);

/// Moves the ops behind a constant up to the builder, if they come later. Returns `constant`.
Value hoistConstant(Builder &b, Value constant);

/// The fused activation of any op; None for one that cannot have one.
Activation activationOf(Operation *op);

} // namespace lathe::nn
