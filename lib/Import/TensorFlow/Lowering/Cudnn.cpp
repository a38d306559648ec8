// The cuDNN op that Keras puts into an LSTM or a GRU when it is exported on a GPU.
#include "Import/Layers/Recurrent.h"
#include "Import/TensorFlow/Lowering/Families.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// One layer in one direction. `params` holds the input weights of each gate, then the recurrent
/// weights, then a bias for each of those.
RecurrentCell cellOf(Builder &b, Value params, bool isLstm, int64_t inputs, int64_t units) {
  LATHE_REQUIRE(isStatic({inputs, units}), "the widths of its input and state must be known");
  const int64_t rows = (isLstm ? 4 : 3) * units;
  int64_t used = 0;
  auto take = [&](Dims shape) {
    const int64_t count = elementCount(shape);
    return b.reshape(b.slice(params, 0, std::exchange(used, used + count), count), shape);
  };
  RecurrentCell cell{isLstm ? CellKind::Lstm : CellKind::Gru, take({rows, inputs}),
                     take({rows, units}), take(rows), take(rows)};
  LATHE_REQUIRE(dimOf(params, 0) == used, "its weights are not those of one plain layer");
  return cell;
}

/// (input, h, c, params) and perhaps each row's length, past which its state stays and it gives 0.
Values lowerCudnnRnn(Builder &b, Node &n) {
  const StringRef mode = n.text("rnn_mode", "lstm");
  const bool isTimeMajor = n.flag("time_major", true);
  const int64_t layerAxis = isTimeMajor ? 0 : 1;
  LATHE_REQUIRE((mode == "lstm" || mode == "gru") && dimOf(n[1], layerAxis) == 1 &&
                    n.text("input_mode", "linear_input") == "linear_input" &&
                    n.real("dropout", 0) == 0,
                "only one LSTM or GRU layer in one direction, without dropout, is supported");
  Values states{b.squeeze(n[1], layerAxis)};
  if (mode == "lstm")
    states.push_back(b.squeeze(n[2], layerAxis));
  const Values values =
      runRecurrent(b, cellOf(b, n[3], mode == "lstm", dimOf(n[0], 2), dimOf(n[1], 2)),
                   isTimeMajor ? n[0] : b.transpose(n[0], {1, 0, 2}), states, n.optional(4));
  const Value outputs = values[0];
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
