#include "Transforms/Passes.h"

#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/Module.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Layout/Layout.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

void rewriteWith(ModuleOp module, std::initializer_list<void (*)(Rules &)> groups) {
  Rules rules;
  for (const auto add : groups)
    add(rules);
  rewrite(module, rules);
}

} // namespace

void simplify(ModuleOp module) { rewriteWith(module, {addLayoutRules, addAlgebraRules}); }

void recognize(ModuleOp module) { rewriteWith(module, {addRecognitionRules}); }

void optimizeForIntegers(ModuleOp module) {
  rewriteWith(module, {addLayoutRules, addAlgebraRules, addFusionRules, addScaleRules,
                       addTransposeRules, addSinkRules, addSliceRules});
  rewriteWith(module, {addLayoutRules, addMaskRules});
}

void optimize(ModuleOp module) {
  optimizeForIntegers(module);
  rewriteWith(module, {addLayoutRules, addProjectionRules, addHeadRules});
}

Pass freezingPass() {
  return {"nn-freeze-variables", "Turn variables that are never written into constants",
          freezeVariables};
}

Passes loweringPasses() {
  return {{"nn-lower-lists", "Hold lists in plain tensors", lowerLists},
          {"nn-lower-tables", "Turn table lookups into arithmetic", lowerTables}};
}

Passes optimizerPasses(bool forIntegers) {
  return {
      {"nn-simplify-sizes", "Simplify computed sizes", simplifySizes},
      {"nn-propagate-layout", "Reorder axes where that leaves less to transpose", propagateLayout},
      {"nn-simplify", "Infer shapes, fold constants and drop ops that do nothing", simplify},
      {"nn-put-weights-last", "Make a layer's weights its second operand", putWeightsLast},
      {"nn-optimize-loops", "Trim loops and move work out of them", optimizeLoops},
      {"nn-recognize", "Find activations and norms that are spelled as arithmetic", recognize},
      {"nn-optimize", "Fuse and reorder ops", forIntegers ? optimizeForIntegers : optimize}};
}

mlir::OwningOpRef<ModuleOp> optimizedForSession(mlir::OwningOpRef<ModuleOp> reference,
                                                bool freezes) {
  for (const bool lowers : {true, false}) {
    Passes passes;
    if (freezes)
      passes.push_back(freezingPass());
    passes.push_back(
        {"nn-open-fake-quantization", "", [](ModuleOp m) { openFakeQuantization(m); }});
    llvm::append_range(passes, lowers ? loweringPasses() : Passes());
    mlir::OwningOpRef<ModuleOp> module = reference->clone();
    runPasses(*module, passes);
    // What cannot be held in plain tensors can still be run as it is.
    if (!opaqueBlockers(*module).empty())
      continue;
    runPasses(*module, optimizerPasses(false));
    return module;
  }
  return reference;
}

} // namespace lathe::nn
