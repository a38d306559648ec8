// Attention and recurrent layers.
#include "Import/Layers/Attention.h"
#include "Import/Layers/Recurrent.h"
#include "Import/Torch/Operators.h"

namespace lathe::torch {
namespace {

using namespace nn;

Values lowerAttention(Call &c) {
  LATHE_REQUIRE(c.real("dropout_p", 0) == 0,
                "it drops at random, as in training; call model.eval() before the export");
  c.ignore({"enable_gqa"});
  Attention attention{c["query"],
                      c["key"],
                      c["value"],
                      {},
                      c.has("scale") ? std::optional(c.real("scale")) : std::nullopt};
  if (c.has("attn_mask"))
    attention.addMask(c.b, c.tensor("attn_mask"));
  if (c.flag("is_causal"))
    attention.addWindow(c.b, c.b.index(0), -1, 0);
  return attend(c.b, attention).output;
}

/// PyTorch's gates are in the usual order.
RecurrentCell cellOf(Call &c, CellKind kind, ValueRange weights, bool hasBiases) {
  auto at = [&](size_t i) {
    return i < weights.size() && weights[i] ? c.b.cast(weights[i], c.working()) : Value();
  };
  LATHE_REQUIRE(at(0) && at(1), "its weights are missing");
  RecurrentCell cell{kind, at(0), at(1), hasBiases ? at(2) : Value(), hasBiases ? at(3) : Value()};
  cell.projection = at(hasBiases ? 4 : 2);
  if (kind != CellKind::Gru && cell.inputBias && cell.stateBias)
    cell.inputBias = c.b.add(cell.inputBias, std::exchange(cell.stateBias, nullptr));
  if (c.node.op->getName().stripDialect().starts_with("rnn_relu"))
    cell.activations[1] = [&b = c.b](Value x) { return b.unary(Unary::Relu, x); };
  return cell;
}

Values statesOf(Call &c) {
  Values states = c.tensors("hx");
  for (Value &state : states)
    state = c.b.cast(state, c.working());
  return states;
}

Values lowerLayers(Call &c, CellKind kind) {
  Builder &b = c.b;
  LATHE_REQUIRE(c.real("dropout") == 0 || !c.flag("train"),
                "it drops at random, as in training; call model.eval() before the export");
  c.ignore({"train"});
  const Values weights = c.tensors("params");
  const int64_t directions = c.flag("bidirectional") ? 2 : 1;
  const int64_t cells = multiplyDims(c.integer("num_layers"), directions);
  LATHE_REQUIRE(cells > 0 && cells <= weights.size(), "its weights do not suit its layers");
  const size_t each = weights.size() / cells;
  auto swapped = [&](Value x) { return c.flag("batch_first") ? b.transpose(x, {1, 0, 2}) : x; };
  const Values first = statesOf(c);
  SmallVector<Values, 2> last(first.size());
  Value x = swapped(c.x());
  for (int64_t layer = 0; layer < cells; layer += directions) {
    Values outputs;
    for (int64_t i = layer; i < layer + directions; ++i) {
      const auto states =
          llvm::map_to_vector(first, [&](Value all) { return takeOne(b, all, 0, b.index(i)); });
      const RecurrentCell cell =
          cellOf(c, kind, ValueRange(weights).slice(i * each, each), c.flag("has_biases"));
      const Values found = runRecurrent(b, cell, x, states, {}, i > layer);
      outputs.push_back(found[0]);
      for (auto [all, one] : llvm::zip(last, llvm::drop_begin(found)))
        all.push_back(one);
    }
    x = b.concat(outputs, 2);
  }
  Values results{swapped(x)};
  for (const Values &states : last)
    results.push_back(b.stack(states, 0));
  return results;
}

} // namespace

void addSequenceOps(Operators &rows) {
  rows.add("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu",
           lowerAttention);
  for (const auto &[name, kind] :
       std::initializer_list<std::pair<StringRef, CellKind>>{{"rnn_tanh", CellKind::Plain},
                                                             {"rnn_relu", CellKind::Plain},
                                                             {"gru", CellKind::Gru},
                                                             {"lstm", CellKind::Lstm}}) {
    rows.add(name, [kind](Call &c) { return lowerLayers(c, kind); });
    rows.add(cat(name, "_cell"), [kind](Call &c) {
      const Values weights{c.tensor("w_ih"), c.tensor("w_hh"), c.optional("b_ih"),
                           c.optional("b_hh")};
      return stepRecurrent(c.b, cellOf(c, kind, weights, true), c.x(), statesOf(c));
    });
  }
}

} // namespace lathe::torch
