#include "NN/Legalize/Legalize.h"

#include "NN/IR/Module.h"
#include "NN/IR/Ops.h"
#include "NN/Transforms/Passes.h"

namespace lathe::nn {
namespace {

bool needsJudging(Operation *op) {
  return isa<NNDialect>(op->getDialect()) && !isConstant(op) && !isa<OpaqueOp, YieldOp>(op);
}

} // namespace

void legalize(ModuleOp module, const Target &target) {
  Rules decompositions;
  addDecompositions(decompositions);
  Rules rules;
  addLayoutRules(rules);
  rules.addFallback([&](Builder &b, Operation *op) {
    const Verdict verdict = needsJudging(op) ? target.judge(op) : Verdict();
    if (verdict.kind == Verdict::Kind::Legal)
      return Values();
    Values replacement;
    if (verdict.kind == Verdict::Kind::RankTooHigh)
      replacement = collapseRank(b, op, verdict.maxRank);
    if (verdict.kind == Verdict::Kind::WrongDType)
      replacement = changeDType(b, op, verdict.dtype, verdict.dtypes);
    if (replacement.empty())
      replacement = target.ownForms.apply(b, op);
    return replacement.empty() ? decompositions.apply(b, op) : replacement;
  });
  rewrite(module, rules);

  std::vector<Blocker> blockers = opaqueBlockers(module);
  module.walk([&](Operation *op) {
    if (const Verdict verdict = needsJudging(op) ? target.judge(op) : Verdict();
        verdict.kind != Verdict::Kind::Legal)
      blockers.push_back({layerOf(op).str(), cat(describe(op), ": ", verdict.reason)});
  });
  refuseIfBlocked(blockers);
}

} // namespace lathe::nn
