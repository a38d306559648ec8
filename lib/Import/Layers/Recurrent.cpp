#include "Import/Layers/Recurrent.h"

#include "Dialect/NN/Build/Cells.h"
#include "Dialect/NN/Build/Lists.h"

namespace lathe::nn {
namespace {

Value dense(Builder &b, Value x, Value weights, Value bias) {
  const Value product = b.matmul(x, weights, false, true);
  return bias ? b.add(product, bias) : product;
}

class Stepper {
public:
  Stepper(Builder &b, const RecurrentCell &cell) : b(b), cell(cell) {}

  Values step(Value projected, ValueRange states) {
    LATHE_REQUIRE(states.size() == (cell.kind == CellKind::Lstm ? 2 : 1),
                  "it has the wrong number of states");
    if (cell.kind == CellKind::Gru)
      return gru(split(projected, 3), states[0]);
    const Value sums = b.add(projected, dense(b, states[0], cell.stateWeights, cell.stateBias));
    return cell.kind == CellKind::Lstm ? lstm(split(sums, 4), states[1])
                                       : activate(1, clipped(sums));
  }

private:
  Values split(Value x, int gates, int64_t axis = 1) {
    const Values parts = b.makeSeveral<SplitOp>(gates, x, Value(), axis);
    Values ordered;
    for (int gate = 0; gate < gates; ++gate)
      ordered.push_back(parts[cell.order[gate]]);
    return ordered;
  }

  Value clipped(Value x) { return cell.clip > 0 ? clamp(b, x, -cell.clip, cell.clip) : x; }

  Value activate(size_t which, Value x) {
    return cell.activations[which] ? cell.activations[which](x)
                                   : b.unary(which == 0 ? Unary::Logistic : Unary::Tanh, x);
  }

  Values lstm(ValueRange sums, Value state) {
    auto sumOf = [&](Gate gate, Value seen) {
      const size_t i = llvm::to_underlying(gate);
      return clipped(cell.peepholes[i] ? b.add(sums[i], b.mul(seen, cell.peepholes[i])) : sums[i]);
    };
    const LstmStep next = stepLstm(b, state,
                                   {.sumOf = sumOf,
                                    .sigmoid = [&](Value x) { return activate(0, x); },
                                    .squash = [&](Value x) { return activate(1, x); }});
    const Value hidden = b.mul(next.output, activate(2, next.cell));
    return {cell.projection ? dense(b, hidden, cell.projection, {}) : hidden, next.cell};
  }

  Values gru(ValueRange input, Value state) {
    Values recurrent = split(dense(b, state, cell.stateWeights, cell.stateBias), 3);
    const Value reset = activate(0, clipped(b.add(input[0], recurrent[0])));
    const Value update = activate(0, clipped(b.add(input[1], recurrent[1])));
    recurrent[2] = cell.resetsFirst
                       ? dense(b, b.mul(reset, state), split(cell.stateWeights, 3, 0)[2],
                               cell.stateBias ? split(cell.stateBias, 3, 0)[2] : Value())
                       : b.mul(reset, recurrent[2]);
    const Value candidate = activate(1, clipped(b.add(input[2], recurrent[2])));
    return b.add(candidate, b.mul(update, b.sub(state, candidate)));
  }

  Builder &b;
  const RecurrentCell &cell;
};

} // namespace

Values stepRecurrent(Builder &b, const RecurrentCell &cell, Value x, ValueRange states) {
  return Stepper(b, cell).step(dense(b, x, cell.inputWeights, cell.inputBias), states);
}

Values runRecurrent(Builder &b, const RecurrentCell &cell, Value sequence, ValueRange states,
                    Value lengths, bool isBackward) {
  const Value projected = dense(b, sequence, cell.inputWeights, cell.inputBias);
  const Value count = b.dim(projected, 0);
  Values values{makeList(b, dtypeOf(sequence), count)};
  values.append(states.begin(), states.end());
  values = forEachIndex(b, count, values, [&](Value iteration, ValueRange before) {
    const Value time = isBackward ? b.sub(b.sub(count, 1), iteration) : iteration;
    Values next = Stepper(b, cell).step(b.gather(projected, time), before.drop_front());
    Value output = next[0];
    if (lengths) {
      const Value isActive = b.less(time, b.expandDims(b.asInts(lengths), 1));
      output = b.select(isActive, output, 0.0);
      for (auto [state, old] : llvm::zip(next, before.drop_front()))
        state = b.select(isActive, state, old);
    }
    next.insert(next.begin(), writeList(b, before[0], time, output));
    return next;
  });
  values[0] = readList(b, values[0], {});
  return values;
}

} // namespace lathe::nn
