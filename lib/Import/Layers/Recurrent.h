// One recurrent layer in one direction, as ONNX, PyTorch and cuDNN hold it.
#pragma once

#include "Dialect/NN/Build/Arithmetic.h"

namespace lathe::nn {

enum class CellKind : uint8_t { Plain, Gru, Lstm };

struct RecurrentCell {
  CellKind kind;
  /// [gates * units, width]
  Value inputWeights, stateWeights;
  /// These may be null.
  Value inputBias, stateBias;
  /// Where each gate's rows are: input, forget, candidate and output; or reset, update, candidate.
  std::array<int, 4> order{0, 1, 2, 3};
  /// For the gates, the candidate and the output; null for sigmoid, tanh and tanh. A plain cell has
  /// only a candidate.
  std::array<std::function<Value(Value)>, 3> activations;
  /// If positive, the bound of what goes into a gate or the candidate.
  double clip = 0;
  /// An LSTM's, in the gates' order, and the matrix that shrinks its output.
  std::array<Value, 4> peepholes;
  Value projection;
  /// Whether a GRU resets its state before the product, and not after it.
  bool resetsFirst = false;
};

/// The next states from one input [batch, width]. The first state is the output.
Values stepRecurrent(Builder &b, const RecurrentCell &cell, Value x, ValueRange states);
/// The outputs for [time, batch, width], then the last states. Past its entry in `lengths`, which
/// may be null, a row keeps its state and gives 0.
Values runRecurrent(Builder &b, const RecurrentCell &cell, Value sequence, ValueRange states,
                    Value lengths = {}, bool isBackward = false);

} // namespace lathe::nn
