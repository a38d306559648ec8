#include "Dialect/NN/Build/Cells.h"

#include "Dialect/NN/Build/Idioms.h"
#include "Kernels/UnaryKind.h"

namespace lathe::nn {

LstmStep stepLstm(Builder &b, Value cell, const LstmParts &parts) {
  auto gate = [&](Gate which, Value state) {
    const Value sum = parts.sumOf(which, state);
    return parts.sigmoid ? parts.sigmoid(sum) : b.unary(Unary::Logistic, sum);
  };
  auto squash = [&](Value x) { return parts.squash ? parts.squash(x) : b.unary(Unary::Tanh, x); };
  auto round = [&](Value x) { return parts.round ? parts.round(x) : x; };
  LstmStep step;
  step.forget = gate(Gate::Forget, cell);
  const Value kept = round(b.mul(step.forget, cell));
  step.input = parts.isCoupled ? b.sub(1.0, step.forget) : gate(Gate::Input, cell);
  step.candidate = squash(parts.sumOf(Gate::Candidate, Value()));
  const Value sum = b.add(kept, round(b.mul(step.input, step.candidate)));
  step.cell = round(parts.limit > 0 ? clamp(b, sum, -parts.limit, parts.limit) : sum);
  step.output = gate(Gate::Output, step.cell);
  step.squashedCell = squash(step.cell);
  step.hidden = b.mul(step.output, step.squashedCell);
  return step;
}

} // namespace lathe::nn
