#include "Pipeline/Pipeline.h"

#include "Autodiff/Gradients.h"
#include "Data/Inputs.h"
#include "Pipeline/Gradients.h"
#include "Pipeline/Quantization.h"
#include "Pipeline/Registry.h"
#include "Quantize/Prepare.h"
#include "Transforms/FuseQDQ.h"
#include "Transforms/Passes.h"
#include "Transforms/Pipelining.h"

namespace lathe {
namespace {

using SetFlags = function_ref<void(const Flags &)>;

std::function<void(ModuleOp)> configureQuantization(SetFlags set) {
  QuantizeOptions options;
  set(flagsOf(options));
  return [options, recipe = recipeOf(options)](ModuleOp module) {
    LATHE_REQUIRE(recipe, "say how, as in --nn-quantize=quantize=dynamic");
    const mlir::OwningOpRef<ModuleOp> reference = module.clone();
    const nn::TargetRules rules = makeTargets()[0]->quantizerRules();
    replaceContent(module, *quantizeModel(*reference, module, {options, *recipe, rules}).module);
  };
}

std::function<void(ModuleOp)> configureGradients(SetFlags set) {
  Derivation derivation;
  set(gradientFlags(derivation));
  return [derivation](ModuleOp module) {
    LATHE_REQUIRE(!derivation.of.empty() && !derivation.wrt.empty(),
                  "say which, as in --nn-add-gradients='of=y wrt=x'");
    autodiff::addGradients(soleSignature(module), derivation.of, derivation.wrt);
  };
}

} // namespace

nn::Passes optimizationPasses(const LoadedModel &source, bool forIntegers) {
  nn::Passes passes{
      {"nn-sequence-pipelines", "Turn pipelines into plain loops", nn::sequencePipelines},
      nn::freezingPass()};
  // A target's own file has said which of its ops are quantized.
  if (source.target.empty())
    passes.push_back(
        {"nn-fuse-qdq", "Make one quantized op of each float op between conversions", nn::fuseQDQ});
  passes.push_back(
      {"nn-adopt-trained-ranges", "Keep fake quantization as ranges, or as arithmetic",
       [forIntegers](ModuleOp module) { quant::adoptTrainedRanges(module, forIntegers); }});
  llvm::append_range(passes, nn::loweringPasses());
  llvm::append_range(passes, nn::optimizerPasses(forIntegers));
  if (forIntegers)
    passes.push_back(openingPass());
  return passes;
}

nn::Pass quantizationPass(std::function<void(ModuleOp)> quantize) {
  return {"nn-quantize", "Calibrate, quantize, measure and repair; takes the flags of convert",
          std::move(quantize)};
}

void replaceContent(ModuleOp module, ModuleOp other) {
  module->setAttrs(other->getAttrDictionary());
  module.getBodyRegion().takeBody(other.getBodyRegion());
}

void registerPasses() {
  static const auto targets = makeTargets();
  nn::Passes passes = importPasses();
  llvm::append_range(passes, optimizationPasses({}, false));
  passes.push_back(openingPass());
  passes.push_back({"nn-pipeline-embeddings", "Overlap a loop's lookups, dense work and updates",
                    nn::pipelineEmbeddings});
  for (const auto &target : targets)
    llvm::append_range(passes, target->passes(true));
  for (const nn::Pass &pass : passes)
    nn::registerPass(pass);
  const nn::Pass quantization = quantizationPass({});
  nn::registerPass(quantization.name, quantization.summary, configureQuantization);
  nn::registerPass("nn-add-gradients", "Add the gradients of outputs by inputs; takes of and wrt",
                   configureGradients);
}

} // namespace lathe
