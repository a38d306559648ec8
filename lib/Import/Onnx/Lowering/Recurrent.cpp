// RNN, GRU and LSTM, and linear attention, which is a recurrence too.
#include "Import/Layers/Recurrent.h"

#include "Dialect/NN/Build/Lists.h"
#include "Import/Layers/Attention.h"
#include "Import/Layers/Axes.h"
#include "Import/Onnx/Operators.h"

namespace lathe::onnx {
namespace {

using namespace nn;

/// Each activation takes the parameters that it has from the front of two lists.
SmallVector<std::function<Value(Value)>> activationsOf(Call &c) {
  const std::array lists{c.reals("activation_alpha"), c.reals("activation_beta")};
  std::array<size_t, 2> used{};
  SmallVector<std::function<Value(Value)>> all;
  for (const StringRef name : c.texts("activations")) {
    SmallVector<double> parameters;
    activate({c.b, c.b.scalar(DType::F32, 0)}, name, [&](double usual) {
      const size_t i = parameters.size();
      return parameters.emplace_back(used[i] < lists[i].size() ? lists[i][used[i]++] : usual);
    });
    all.emplace_back([&b = c.b, name, parameters](Value x) -> Value {
      size_t next = 0;
      return activate({b, x}, name, [&](double) { return parameters[next++]; });
    });
  }
  return all;
}

RecurrentCell cellOf(Call &c, CellKind kind, int64_t direction) {
  Builder &b = c.b;
  auto own = [&](size_t i) { return takeOne(b, c[i], 0, b.index(direction)); };
  RecurrentCell cell{kind, own(1), own(2)};
  if (c.optional(3)) {
    const Values halves = b.makeSeveral<SplitOp>(2, own(3), Value(), 0);
    cell.inputBias = kind == CellKind::Gru ? halves[0] : b.add(halves[0], halves[1]);
    cell.stateBias = kind == CellKind::Gru ? halves[1] : Value();
  }
  cell.clip = c.real("clip", 0);
  if (kind == CellKind::Gru) {
    cell.order = {1, 0, 2};
    cell.resetsFirst = !c.flag("linear_before_reset");
  } else if (kind == CellKind::Lstm) {
    LATHE_REQUIRE(!c.flag("input_forget"), "coupled input and forget gates are not supported");
    cell.order = {0, 2, 3, 1};
    if (c.optional(7)) {
      const Values parts = b.makeSeveral<SplitOp>(3, own(7), Value(), 0);
      cell.peepholes = {parts[0], parts[2], Value(), parts[1]};
    }
  }
  const auto activations = activationsOf(c);
  const size_t count = llvm::to_underlying(kind) + 1;
  for (size_t i = 0; i < count && direction * count + i < activations.size(); ++i)
    cell.activations[kind == CellKind::Plain ? 1 : i] = activations[direction * count + i];
  return cell;
}

/// (x, input weights, state weights, biases, lengths, first states..., peepholes)
template <CellKind Kind>
Values lowerRecurrent(Call &c) {
  Builder &b = c.b;
  const size_t direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const bool isBatchFirst = c.flag("layout");
  auto swapped = [&](Value x) { return isBatchFirst ? b.transpose(x, {1, 0, 2}) : x; };
  const Value x = swapped(c[0]);
  SmallVector<Values, 3> results(Kind == CellKind::Lstm ? 3 : 2);
  for (int64_t i = 0; i < (direction == 2 ? 2 : 1); ++i) {
    Values states;
    for (size_t input = 5; input < 4 + results.size(); ++input)
      states.push_back(c.optional(input)
                           ? takeOne(b, swapped(c[input]), 0, b.index(i))
                           : b.fill(sizes(b, {b.dim(x, 1), b.dim(c[2], 2)}), dtypeOf(x), 0));
    const Values found =
        runRecurrent(b, cellOf(c, Kind, i), x, states, c.optional(4), direction == 1 || i == 1);
    for (auto [all, one] : llvm::zip(results, found))
      all.push_back(one);
  }
  Values outputs{b.moveAxis(b.stack(results[0], 1), 2, isBatchFirst ? 0 : 2)};
  for (const Values &states : llvm::drop_begin(results))
    outputs.push_back(swapped(b.stack(states, 0)));
  return outputs;
}

/// (queries, keys, values, state, decay, rate)
Values lowerLinearAttention(Call &c) {
  Builder &b = c.b;
  const int64_t keyHeads = c.integer("kv_num_heads");
  const int64_t heads = c.integer("v_num_heads", 0) > 0 ? c.integer("v_num_heads") : keyHeads;
  const int64_t outputHeads = std::max(heads, c.integer("q_num_heads"));
  c.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  auto repeated = [&](Value x, int64_t count) {
    const int64_t times = count / dimOf(x, 1);
    return times <= 1 ? x : b.gather(x, upTo(b, b.index(count)) / static_cast<double>(times), 1);
  };
  auto wide = [&](size_t i) { return widened(b, c[i]); };
  const Value queries = repeated(splitHeads(b, wide(0), c.integer("q_num_heads")), outputHeads);
  const Value keys = repeated(splitHeads(b, wide(1), keyHeads), heads);
  const Value values = splitHeads(b, wide(2), heads);
  const Value decay = c.optional(4) ? b.unary(Unary::Exp, splitHeads(b, wide(4), heads)) : Value();
  const Value rates = c.optional(5) ? splitHeads(b, wide(5), dimOf(c[5], 2)) : Value();
  const Value count = b.dim(keys, 2);
  const DType dtype = dtypeOf(keys);
  const Value first =
      c.optional(3)
          ? wide(3)
          : b.fill(sizes(b, {b.dim(keys, 0), heads, b.dim(keys, 3), b.dim(values, 3)}), dtype, 0);
  Values state{first, makeList(b, dtype, count)};
  if (c.wants(2))
    state.push_back(makeList(b, dtype, count));
  state = forEachIndex(b, count, state, [&](Value time, ValueRange before) {
    auto at = [&](Value x) { return Expr(b, b.gather(x, time, 2)); };
    Expr matrix(b, before[0]);
    if (decay)
      matrix = matrix * at(decay).expand(3);
    Expr update = at(values);
    if (rates)
      update = (update - (matrix * at(keys).expand(3)).sum(2)) * at(rates);
    matrix = matrix + at(keys).expand(3) * update.expand(2);
    const Value output =
        (matrix.with(repeated(matrix, outputHeads)) * at(queries).expand(3)).sum(2);
    Values next{matrix, writeList(b, before[1], time, output)};
    if (c.wants(2))
      next.push_back(writeList(b, before[2], time, matrix));
    return next;
  });
  const Expr joined(b, b.mergeAxes(b.moveAxis(readList(b, state[1], {}), 0, 1), {1, 1, 2}));
  const Expr usual = 1 / sqrt(Expr(b, b.dim(keys, 3)).as(dtype));
  const DType kept = dtypeOf(c[c.optional(3) ? 3 : 0].value);
  return {(joined * (c.real("scale", 0) == 0 ? usual : joined.with(c.real("scale"))))
              .as(dtypeOf(c[0].value)),
          b.cast(state[0], kept),
          c.wants(2) ? b.cast(b.moveAxis(readList(b, state[2], {}), 0, 1), kept) : Value()};
}

} // namespace

void addRecurrentOps(Operators &rows) {
  rows.addWidened("RNN", lowerRecurrent<CellKind::Plain>);
  rows.addWidened("GRU", lowerRecurrent<CellKind::Gru>);
  rows.addWidened("LSTM", lowerRecurrent<CellKind::Lstm>);
  rows.add("LinearAttention", lowerLinearAttention);
}

} // namespace lathe::onnx
