#include "Transforms/Passes.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/RuleSets.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"

#include <deque>

namespace lathe::nn {
namespace {

void rewriteWith(ModuleOp module, std::initializer_list<void (*)(Rules &)> groups) {
  Rules rules;
  for (const auto add : groups)
    add(rules);
  rewrite(module, rules);
}

struct PassInfo {
  std::string name;
  std::string summary;
  std::function<void(ModuleOp)> run;
  /// Its address identifies the pass.
  mlir::SelfOwningTypeID identity;
};

class StepPass : public mlir::OperationPass<ModuleOp> {
public:
  explicit StepPass(const PassInfo &step) : OperationPass(step.identity), step(step) {}

  [[nodiscard]] StringRef getName() const override { return step.name; }
  [[nodiscard]] StringRef getArgument() const override { return step.name; }
  [[nodiscard]] StringRef getDescription() const override { return step.summary; }
  [[nodiscard]] std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<StepPass>(step);
  }

  void runOnOperation() override {
    try {
      step.run(getOperation());
    } catch (const Error &error) {
      mlir::emitError(getOperation().getLoc(), error.what());
      signalPassFailure();
    }
  }

private:
  const PassInfo &step;
};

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

void runOptimizer(ModuleOp module, bool forIntegers) {
  simplifySizes(module);
  simplify(module);
  putWeightsLast(module);
  optimizeLoops(module);
  recognize(module);
  (forIntegers ? optimizeForIntegers : optimize)(module);
}

void registerStep(StringRef name, StringRef summary, std::function<void(ModuleOp)> step) {
  static std::deque<PassInfo> steps;
  const PassInfo &stored = steps.emplace_back(name.str(), summary.str(), std::move(step));
  mlir::registerPass([&stored] { return std::make_unique<StepPass>(stored); });
}

void registerSteps() {
  registerStep("nn-freeze-variables", "Turn variables that are never written into constants",
               freezeVariables);
  registerStep("nn-lower-lists", "Hold lists in plain tensors", lowerLists);
  registerStep("nn-lower-tables", "Spell table lookups with arithmetic", lowerTables);
  registerStep("nn-simplify-sizes", "Simplify computed sizes", simplifySizes);
  registerStep("nn-optimize-loops", "Trim loops and move work out of them", optimizeLoops);
  registerStep("nn-simplify", "Infer shapes, fold constants and drop ops that do nothing",
               simplify);
  registerStep("nn-recognize", "Find activations and norms that are spelled as arithmetic",
               recognize);
  registerStep("nn-optimize", "Fuse and reorder ops", optimize);
  registerStep("nn-put-weights-first", "Turn the products of wide transformers around",
               putWeightsFirst);
  registerStep("nn-schedule", "Order ops for a low peak of memory", schedule);
}

} // namespace lathe::nn
