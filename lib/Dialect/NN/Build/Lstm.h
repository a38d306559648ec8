// A whole LSTM layer without peepholes or a projection, as one composite. It is what runtimes for
// microcontrollers have a kernel for, in floats and in integers.
#pragma once

#include "Dialect/NN/Build/Builder.h"

namespace lathe::nn {

struct Lstm {
  /// Constants, in the order of Gate. Weights have a row for each unit.
  using Gates = std::array<Value, 4>;

  /// [time, batch, features] if it is time-major, and otherwise [batch, time, features].
  Value input;
  bool isTimeMajor = true;
  Gates inputWeights, stateWeights, biases;
  /// The largest size of the cell's state; 0 for none.
  double limit = 0;
  /// The keys under which the output and the cell last from run to run. If they are empty, each run
  /// starts from zeros.
  std::array<std::string, 2> stateKeys;
  /// If the input is quantized: tensor types with the elements of the output, and of the cell,
  /// which is int16 with a power of two for its scale.
  std::array<Type, 2> stateTypes;

  /// Of the output or the cell at one step.
  [[nodiscard]] mlir::TensorType stateType(size_t which) const;
};

/// The outputs of all steps. In floats there is a second result, for calibration: the largest size
/// that the cell reached. All sizes must be known.
Values makeLstm(Builder &b, const Lstm &lstm);
bool isLstm(Operation *op);
/// For such an op.
Lstm lstmOf(Operation *op);

/// The next output and cell, rounded bit for bit as TensorFlow Lite Micro's kernel rounds them.
/// `x`, the states and the results are the real numbers of their quantized types.
Values stepIntegerLstm(Builder &b, const Lstm &lstm, Value x, ValueRange states);

/// Maps the inputs of one step and the states to new states, of which the first is the output.
using RecurrentStep = function_ref<Values(ValueRange, ValueRange)>;
/// Runs `step` along `axis`, 0 or 1, of inputs with three axes. Gives all outputs, and leaves the
/// last states in `states`.
Value scanSteps(Builder &b, ValueRange inputs, Values &states, int64_t axis, bool isBackward,
                RecurrentStep step);

} // namespace lathe::nn
