#include "NN/Legalize/Legalize.h"

#include "NN/IR/Module.h"
#include "NN/IR/Ops.h"
#include "NN/IR/Quantization.h"
#include "NN/Legalize/Means.h"
#include "NN/Transforms/Passes.h"

namespace lathe::nn {
namespace {

bool needsJudging(Operation *op) {
  return isa<NNDialect>(op->getDialect()) && !isConstant(op) && !isa<OpaqueOp, YieldOp>(op);
}

/// The first means that applies, from the cheapest to the one that gives up range.
Values improve(Builder &b, Operation *op, const Verdict &verdict, const Target &target,
               const Rules &decompositions) {
  const bool wrongDType = verdict.kind == Verdict::Kind::WrongDType;
  Values found;
  if (isQuantizedFamily(op))
    return found;
  if (verdict.kind == Verdict::Kind::RankTooHigh)
    found = collapseRank(b, op, verdict.maxRank);
  if (found.empty() && wrongDType)
    found = moveAsBits(b, op);
  if (found.empty() && wrongDType && !isExactInFloat32(op))
    found = orderAsBits(b, op);
  // Before any decomposition, whose steps would each round to a narrow float.
  if (found.empty() && (wrongDType || !onlyMovesData(op)))
    found = computeInFloat32(b, op);
  if (found.empty() && wrongDType)
    found = widenIntegers(b, op, verdict.dtypes);
  if (found.empty())
    found = target.ownForms.apply(b, op);
  if (found.empty())
    found = decompositions.apply(b, op);
  return found.empty() && wrongDType ? narrowIntegers(b, op, verdict.dtypes) : found;
}

} // namespace

void legalizeWherePossible(ModuleOp module, const Target &target) {
  Rules decompositions;
  addTranscendentalDecompositions(decompositions);
  addDecompositions(decompositions);
  Rules rules;
  addLayoutRules(rules);
  addCastCleanups(rules);
  addComplexCleanups(rules);
  rules.addFallback(avoidEmptyTensors);
  rules.addFallback([&](Builder &b, Operation *op) {
    const Verdict verdict = needsJudging(op) ? target.judge(op) : Verdict();
    return verdict.kind == Verdict::Kind::Legal ? target.workarounds.apply(b, op)
                                                : improve(b, op, verdict, target, decompositions);
  });
  rewrite(module, rules);
}

void legalize(ModuleOp module, const Target &target) {
  legalizeWherePossible(module, target);
  std::vector<Blocker> blockers = opaqueBlockers(module);
  module.walk([&](Operation *op) {
    if (const Verdict verdict = needsJudging(op) ? target.judge(op) : Verdict();
        verdict.kind != Verdict::Kind::Legal)
      blockers.push_back({layerOf(op).str(), cat(describe(op), ": ", verdict.reason)});
  });
  refuseIfBlocked(blockers);
}

} // namespace lathe::nn
