// TensorFlow's fused recurrent cells.
#include "Dialect/NN/Build/Cells.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Lists.h"
#include "Kernels/UnaryKind.h"

namespace lathe::tf {
namespace {

using namespace nn;

/// (x, h, gate weights, candidate weights, gate bias, candidate bias)
Values lowerGruCell(Builder &b, Node &n) {
  const Values gates = b.makeSeveral<SplitOp>(
      2, b.unary(Unary::Logistic, b.add(b.matmul(b.concat({n[0], n[1]}, 1), n[2]), n[4])), Value(),
      1);
  const Value candidate =
      b.unary(Unary::Tanh, b.add(b.matmul(b.concat({n[0], b.mul(n[1], gates[0])}, 1), n[3]), n[5]));
  return {gates[0], gates[1], candidate, b.add(b.mul(gates[1], b.sub(n[1], candidate)), candidate)};
}

constexpr const char *kLstmOutputs = "i cs f o ci co h";
constexpr size_t kCellOutput = 1;
constexpr size_t kLstmOutputCount = 7;

/// The node's last operands are the weights, the peepholes of the input, forget and output gates,
/// and the bias. V2 has the forget gate before the candidate, and by default no bias or clipping.
Values blockStep(Builder &b, const Node &n, Value x, Value before, Value h) {
  const Values parameters = n.range(n.operands.size() - 5);
  const bool isV2 = n.op->getName().getStringRef().ends_with("V2");
  const Values sums = b.makeSeveral<SplitOp>(
      4, b.add(b.matmul(b.concat({x, h}, 1), parameters[0]), parameters[4]), Value(), 1);
  auto sumOf = [&](Gate gate, Value cell) {
    auto peeping = [&](Value sum, Value peephole) {
      return n.flag("use_peephole") ? b.add(sum, b.mul(cell, peephole)) : sum;
    };
    if (gate == Gate::Candidate)
      return sums[isV2 ? 2 : 1];
    if (gate == Gate::Forget)
      return peeping(isV2 ? sums[1] : b.add(sums[2], n.real("forget_bias", 1)), parameters[2]);
    return gate == Gate::Input ? peeping(sums[0], parameters[1]) : peeping(sums[3], parameters[3]);
  };
  const LstmStep s =
      stepLstm(b, before, {.sumOf = sumOf, .limit = n.real("cell_clip", isV2 ? 0 : 3)});
  return {s.input, s.cell, s.forget, s.output, s.candidate, s.squashedCell, s.hidden};
}

/// (x, cell, h, parameters...)
Values lowerLstmCell(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() == 8, "it needs 8 operands");
  return blockStep(b, n, n[0], n[1], n[2]);
}

/// (steps, x [time, batch, inputs], cell, h, parameters...). After the steps, the results are 0.
Values lowerLstmSequence(Builder &b, Node &n) {
  LATHE_REQUIRE(n.operands.size() == 9, "it needs 9 operands");
  const Value length = b.dim(n[1], 0);
  const Value steps = b.asInts(n[0]);
  Values values{n[2], n[3]};
  for (size_t i = 0; i < kLstmOutputCount; ++i)
    values.push_back(makeList(b, dtypeOf(n[1]), length));
  values = forEachIndex(b, length, values, [&](Value time, ValueRange before) {
    const Values made = blockStep(b, n, b.gather(n[1], time), before[0], before[1]);
    Values next{made[kCellOutput], made.back()};
    for (auto [list, item] : llvm::zip(before.drop_front(2), made))
      next.push_back(writeList(b, list, time, item));
    return next;
  });
  const Value isActive = withTrailingAxes(b, b.less(countTo(b, length), steps), 3);
  Values results;
  for (const Value list : llvm::drop_begin(values, 2))
    results.push_back(b.select(isActive, readList(b, list, {}), 0.0));
  return results;
}

} // namespace

void addCellOps(Operators &rows) {
  rows.add("GRUBlockCell", lowerGruCell, "r u c h");
  rows.add("LSTMBlockCell", lowerLstmCell, kLstmOutputs);
  rows.add("BlockLSTM BlockLSTMV2", lowerLstmSequence, kLstmOutputs);
}

} // namespace lathe::tf
