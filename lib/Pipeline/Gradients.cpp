#include "Pipeline/Gradients.h"

#include "Autodiff/Gradients.h"
#include "Autodiff/Prepare.h"
#include "Data/Inputs.h"
#include "llvm/Support/Regex.h"

namespace lathe {
namespace {

using namespace nn;

/// A model in which some constants became variables, and the names of all its weights.
struct Weighted {
  Weighted(Workspace &workspace, const InputFile &source, Selection selection,
           function_ref<bool(StringRef, Dims)> isChosen) {
    std::set<std::string> constants;
    selection.isWeight = [&](StringRef name, Dims shape) {
      if (!shape.empty())
        constants.insert(name.str());
      return isChosen(name, shape);
    };
    model = loadModel(workspace, source, selection);
    refuseIfBlocked(opaqueBlockers(*model.module));
    function = soleSignature(*model.module);
    variables = namesOf(autodiff::weightsOf(function));
    all = variables;
    llvm::copy_if(constants, std::back_inserter(all),
                  [&](const std::string &name) { return !llvm::is_contained(variables, name); });
  }

  [[nodiscard]] std::string listing() const {
    return all.empty() ? "the model has no named weights" : "the weights are " + quoteAll(all, 40);
  }

  LoadedModel model;
  FuncOp function;
  std::vector<std::string> variables;
  std::vector<std::string> all;
};

LoadedModel loadTrainable(Workspace &workspace, const InputFile &source, const Selection &selection,
                          const Derivation &derivation) {
  const llvm::Regex pattern(*derivation.trainable);
  if (std::string problem; !pattern.isValid(problem))
    misuse(cat("--trainable takes a regular expression, not ", quote(*derivation.trainable), ": ",
               problem));
  // A constant scalar is a setting, such as an epsilon.
  Weighted loaded(workspace, source, selection, [&](StringRef name, Dims shape) {
    return !shape.empty() && pattern.match(name);
  });
  const auto chosen =
      llvm::filter_to_vector(loaded.variables, [&](StringRef name) { return pattern.match(name); });
  LATHE_REQUIRE(!chosen.empty(), "--trainable ", quote(*derivation.trainable),
                " matches no weight; ", loaded.listing());
  autodiff::addTraining(loaded.function, chosen,
                        {derivation.loss.value_or(autodiff::Loss::CrossEntropy),
                         derivation.optimizer.value_or(autodiff::Optimizer::Sgd),
                         derivation.learningRate});
  return std::move(loaded.model);
}

} // namespace

Flags gradientFlags(Derivation &derivation) {
  return {
      required(namesFlag("--of", "The outputs whose sum is differentiated", derivation.of)),
      required(namesFlag("--wrt", "The inputs and weights to differentiate by", derivation.wrt))};
}

Flags trainingFlags(Derivation &derivation) {
  return {{"--trainable", "REGEX", "Add signatures that train the weights whose names match",
           [&derivation](StringRef pattern) { derivation.trainable = pattern.str(); }},
          enumFlag<autodiff::Loss>("--loss", "What training lowers (default: cross-entropy)",
                                   {"cross-entropy", "mse"}, derivation.loss),
          enumFlag<autodiff::Optimizer>("--optimizer", "How it does so (default: sgd)",
                                        {"sgd", "adam"}, derivation.optimizer),
          numberFlag("--learning-rate", "R",
                     "The size of its steps (default: 0.01, or 0.001 for adam)",
                     [&derivation](double rate) { derivation.learningRate = rate; })};
}

LoadedModel loadWithWeights(Workspace &workspace, const InputFile &source,
                            const Selection &selection, const Derivation &derivation) {
  const ArrayRef<std::string> names = derivation.wrt;
  if (derivation.of.empty() || names.empty())
    misuse("--of and --wrt must each name something");
  Weighted loaded(workspace, source, selection,
                  [&](StringRef name, Dims) { return llvm::is_contained(names, name); });
  const std::vector<std::string> inputs = namesOf(inputsOf(loaded.function));
  for (const std::string &name : names)
    LATHE_REQUIRE(llvm::is_contained(inputs, name) || llvm::is_contained(loaded.variables, name),
                  "there is no input or weight ", quote(name), "; the inputs are ",
                  quoteAll(inputs), "; ", loaded.listing());
  return std::move(loaded.model);
}

LoadedModel loadDerived(Workspace &workspace, const InputFile &source, const Selection &selection,
                        const Derivation &derivation) {
  if (derivation.trainable)
    return loadTrainable(workspace, source, selection, derivation);
  if (derivation.loss || derivation.optimizer || derivation.learningRate)
    misuse("--loss, --optimizer and --learning-rate need --trainable");
  if (!derivation.differentiates)
    return loadModel(workspace, source, selection);
  LoadedModel model = loadWithWeights(workspace, source, selection, derivation);
  autodiff::addGradients(soleSignature(*model.module), derivation.of, derivation.wrt);
  return model;
}

} // namespace lathe
