// The step of a recurrent cell, which each format spells with operands of its own.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

/// In the order of Keras and of LiteRT.
enum class Gate : uint8_t { Input, Forget, Candidate, Output };

struct LstmParts {
  /// What goes into a gate's activation. A peephole looks at `cell`.
  function_ref<Value(Gate, Value cell)> sumOf;
  /// Whether the input gate is 1 less the forget gate.
  bool isCoupled = false;
  /// The largest size of the cell's state; 0 for none.
  double limit = 0;
  /// For a kernel with other activations, or one that rounds after each step.
  function_ref<Value(Value)> sigmoid, squash, round;
};

struct LstmStep {
  Value input, forget, candidate, output, cell, squashedCell, hidden;
};

LstmStep stepLstm(Builder &b, Value cell, const LstmParts &parts);

} // namespace lathe::nn
