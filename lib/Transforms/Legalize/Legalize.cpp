#include "Transforms/Legalize/Legalize.h"

#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Transforms/Legalize/Strategies.h"
#include "Transforms/Passes.h"

namespace lathe::nn {
namespace {

bool needsChecking(Operation *op) {
  return isa<NNDialect>(op->getDialect()) && !isConstant(op) && !isa<OpaqueOp, YieldOp>(op);
}

/// The first strategy that applies, from the cheapest to the one that gives up range.
Values improve(Builder &b, Operation *op, const Legality &legality, const TargetRules &target,
               const Rules &decompositions) {
  const bool wrongDType = legality.kind == Legality::Kind::WrongDType;
  Values found;
  if (isQuantizedFamily(op))
    return found;
  if (legality.kind == Legality::Kind::RankTooHigh)
    found = collapseRank(b, op, legality.maxRank);
  if (found.empty() && wrongDType)
    found = moveAsBits(b, op);
  if (found.empty() && wrongDType && !isExactInFloat32(op))
    found = orderAsBits(b, op);
  // Before any decomposition, whose steps would each round to a narrow float.
  if (found.empty() && (wrongDType || !onlyMovesData(op)))
    found = computeInFloat32(b, op);
  if (found.empty() && wrongDType)
    found = widenIntegers(b, op, legality.dtypes);
  if (found.empty())
    found = target.targetPatterns.apply(b, op);
  if (found.empty())
    found = decompositions.apply(b, op);
  return found.empty() && wrongDType ? narrowIntegers(b, op, legality.dtypes) : found;
}

} // namespace

void legalizeWherePossible(ModuleOp module, const TargetRules &target) {
  Rules decompositions;
  addTranscendentalDecompositions(decompositions);
  addDecompositions(decompositions);
  Rules rules;
  addLayoutRules(rules);
  addCastCleanups(rules);
  addComplexCleanups(rules);
  rules.addFallback<avoidEmptyTensors>();
  rules.addFallback("", [&](Builder &b, Operation *op) {
    const Legality legality = needsChecking(op) ? target.checkLegal(op) : Legality();
    return legality.kind == Legality::Kind::Legal
               ? target.workarounds.apply(b, op)
               : improve(b, op, legality, target, decompositions);
  });
  rewrite(module, rules);
}

void legalize(ModuleOp module, const TargetRules &target) {
  legalizeWherePossible(module, target);
  std::vector<Blocker> blockers = opaqueBlockers(module);
  module.walk([&](Operation *op) {
    if (const Legality legality = needsChecking(op) ? target.checkLegal(op) : Legality();
        legality.kind != Legality::Kind::Legal)
      blockers.push_back({layerOf(op).str(), cat(describe(op), ": ", legality.reason)});
  });
  refuseIfBlocked(blockers);
}

} // namespace lathe::nn
