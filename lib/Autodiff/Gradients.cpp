#include "Autodiff/Gradients.h"

#include "Autodiff/Prepare.h"
#include "Autodiff/Reverse.h"

namespace lathe::autodiff {

using namespace nn;

void addGradients(FuncOp function, ArrayRef<std::string> of, ArrayRef<std::string> wrt) {
  const std::vector<Port> weights = weightsAmong(function, wrt);
  function = prepare(function, weights);
  const Values sources = sourcesNamed(function, wrt, weights);
  const Values targets = targetsNamed(function, of);
  std::vector<std::string> names = namesOf(outputsOf(function));

  // The return stays until the end, so that it follows when a loop is replaced.
  mlir::OpBuilder ops(&function.front().back());
  Builder b(ops, function.getLoc());
  const auto seeds = llvm::map_to_vector(targets, [&](Value y) { return b.fillLike(y, 1); });
  Values gradients = backpropagate(b, targets, seeds, sources);
  for (auto [name, gradient, source] : llvm::zip(wrt, gradients, sources)) {
    LATHE_REQUIRE(!llvm::is_contained(names, "grad_" + name), "the model already has an output ",
                  quote("grad_" + name));
    names.push_back("grad_" + name);
    if (!gradient)
      mlir::emitWarning(ops.getUnknownLoc(), cat("no gradient reaches ", quote(name), ", so ",
                                                 quote(names.back()), " is all zeros"));
    gradient = orZeros(b, gradient, source);
  }
  Values results = reopen(function);
  results.append(gradients);
  setOutputs(function, results, names);
  eraseDeadOps(function);
}

} // namespace lathe::autodiff
