// What a conversion adds to a model before it becomes the reference: gradients, or training.
#pragma once

#include "Autodiff/Training.h"
#include "Pipeline/Load.h"
#include "Support/Flags.h"

namespace lathe {

struct Derivation {
  bool differentiates = false;
  /// Outputs, and the inputs and weights by which their sum is differentiated.
  std::vector<std::string> of;
  std::vector<std::string> wrt;
  /// A regular expression that is searched for in the weights' names.
  std::optional<std::string> trainable;
  std::optional<autodiff::Loss> loss;
  std::optional<autodiff::Optimizer> optimizer;
  std::optional<double> learningRate;
};

/// --of and --wrt.
Flags gradientFlags(Derivation &derivation);
/// --trainable and what goes with it.
Flags trainingFlags(Derivation &derivation);

/// As loadModel, with the weights that `wrt` names held in variables. Throws, listing the weights,
/// if a name is neither an input nor a weight.
LoadedModel loadWithWeights(Workspace &workspace, const InputFile &source,
                            const nn::Selection &selection, const Derivation &derivation);

/// As loadModel, with what `derivation` asks for.
LoadedModel loadDerived(Workspace &workspace, const InputFile &source,
                        const nn::Selection &selection, const Derivation &derivation);

} // namespace lathe
