// The cuDNN op that Keras puts into an LSTM or a GRU when it is exported on a GPU.
#include "Dialect/NN/Build/Cells.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Lists.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// One layer in one direction. `params` holds the input weights of each gate, then the recurrent
/// weights, then a bias for each of those.
class Cell {
public:
  Cell(Builder &b, Value params, int64_t gates, int64_t inputs, int64_t units)
      : b(b), gates(gates) {
    LATHE_REQUIRE(isStatic({inputs, units}), "the widths of its input and state must be known");
    const int64_t rows = gates * units;
    int64_t used = 0;
    auto take = [&](Dims shape) {
      const int64_t count = elementCount(shape);
      return b.reshape(b.slice(params, 0, std::exchange(used, used + count), count), shape);
    };
    inputWeights = take({rows, inputs});
    stateWeights = take({rows, units});
    inputBias = take(rows);
    stateBias = take(rows);
    LATHE_REQUIRE(dimOf(params, 0) == used, "its weights are not those of one plain layer");
  }

  Value project(Value sequence) {
    return b.add(b.matmul(sequence, inputWeights, false, true), inputBias);
  }

  /// The next states, from one moment's projected input. The first state is the output.
  Values step(Value projected, ValueRange states) {
    const Value recurrent = b.add(b.matmul(states[0], stateWeights, false, true), stateBias);
    return gates == 4 ? lstm(split(b.add(projected, recurrent)), states[1])
                      : gru(split(projected), split(recurrent), states[0]);
  }

private:
  Values split(Value x) { return b.makeSeveral<SplitOp>(gates, x, Value(), 1); }
  Value sigmoid(Value x) { return b.unary(Unary::Logistic, x); }
  Value tanh(Value x) { return b.unary(Unary::Tanh, x); }

  Values lstm(ValueRange sums, Value cell) {
    const LstmStep next =
        stepLstm(b, cell, {[&](Gate gate, Value) { return sums[llvm::to_underlying(gate)]; }});
    return {next.hidden, next.cell};
  }

  /// The gates are reset, update, candidate.
  Values gru(ValueRange input, ValueRange recurrent, Value state) {
    const Value reset = sigmoid(b.add(input[0], recurrent[0]));
    const Value update = sigmoid(b.add(input[1], recurrent[1]));
    const Value candidate = tanh(b.add(input[2], b.mul(reset, recurrent[2])));
    return b.add(candidate, b.mul(update, b.sub(state, candidate)));
  }

  Builder &b;
  int64_t gates;
  Value inputWeights, stateWeights, inputBias, stateBias;
};

/// (input, h, c, params) and perhaps each row's length, past which its state stays and it gives 0.
Values lowerCudnnRnn(Builder &b, Node &n) {
  const StringRef mode = n.text("rnn_mode", "lstm");
  const bool isTimeMajor = n.flag("time_major", true);
  const int64_t layerAxis = isTimeMajor ? 0 : 1;
  LATHE_REQUIRE((mode == "lstm" || mode == "gru") && dimOf(n[1], layerAxis) == 1 &&
                    n.text("input_mode", "linear_input") == "linear_input" &&
                    n.real("dropout", 0) == 0,
                "only one LSTM or GRU layer in one direction, without dropout, is supported");
  Cell cell(b, n[3], mode == "lstm" ? 4 : 3, dimOf(n[0], 2), dimOf(n[1], 2));
  const Value projected = cell.project(isTimeMajor ? n[0] : b.transpose(n[0], {1, 0, 2}));
  const Value length = b.dim(projected, 0);
  Values values{makeList(b, dtypeOf(n[0]), length), b.squeeze(n[1], layerAxis)};
  if (mode == "lstm")
    values.push_back(b.squeeze(n[2], layerAxis));
  values = forEachIndex(b, length, values, [&](Value time, ValueRange before) {
    Values next = cell.step(b.gather(projected, time), before.drop_front());
    Value output = next[0];
    if (n.optional(4)) {
      const Value isActive = b.less(time, b.expandDims(n[4], 1));
      output = b.select(isActive, output, 0.0);
      for (auto [state, old] : llvm::zip(next, before.drop_front()))
        state = b.select(isActive, state, old);
    }
    next.insert(next.begin(), writeList(b, before[0], time, output));
    return next;
  });
  const Value outputs = readList(b, values[0], {});
  const Value unused = b.fill(b.ints(0), dtypeOf(n[0]), 0);
  return {isTimeMajor ? outputs : b.transpose(outputs, {1, 0, 2}),
          b.expandDims(values[1], layerAxis),
          mode == "lstm" ? b.expandDims(values[2], layerAxis) : unused, unused,
          b.cast(unused, DType::I8)};
}

} // namespace

void addCudnnOps(Operators &rows) {
  rows.add("CudnnRNN", lowerCudnnRnn, "output output_h output_c reserve_space");
  rows.add("CudnnRNNV2 CudnnRNNV3", lowerCudnnRnn,
           "output output_h output_c reserve_space host_reserved");
}

} // namespace lathe::tf
