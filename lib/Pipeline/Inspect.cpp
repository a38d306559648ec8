#include "Pipeline/Inspect.h"

#include "Dialect/NN/Analysis/Costs.h"
#include "Pipeline/Registry.h"
#include "Transforms/Passes.h"

namespace lathe {
namespace {

json::Object signatureAsJson(FuncOp function) {
  const nn::Costs costs = nn::costsOf(function);
  return json::Object{{"inputs", asJson(nn::inputsOf(function))},
                      {"outputs", asJson(nn::outputsOf(function))},
                      {"peak_bytes", costs.peakBytes},
                      {"multiply_adds", costs.multiplyAdds},
                      {"constant_bytes", asJson(costs.constantBytes)},
                      {"costs_are_exact", costs.isExact}};
}

} // namespace

Inspection::Inspection(const InputFile &source, const nn::Selection &selection)
    : model(loadModel(workspace, source, selection)),
      operators(model.operators.empty() ? nn::countOps(*model.module) : model.operators) {
  for (const nn::Blocker &blocker : nn::opaqueBlockers(*model.module))
    unsupported.push_back(cat(blocker.cause, ", in ", quote(blocker.layer)));
  for (const auto &target : makeTargets())
    if (target->name() == model.target && !model.file.view.empty())
      requirements = target->requirementsOf(&workspace.context, model.file);
  // Weights count as constants, and not as tensors that take up the peak.
  nn::freezeVariables(*model.module);
  if (model.operators.empty() && unsupported.empty())
    nn::rewrite(*model.module, {});
}

json::Object Inspection::asObject() const {
  json::Object signatures;
  for (FuncOp function : nn::signaturesOf(*model.module))
    signatures[asText(function.getName())] = signatureAsJson(function);
  json::Array parts;
  for (const auto &[name, bytes] : model.parts)
    parts.push_back(json::Object{{"part", asText(name)}, {"bytes", bytes}});
  json::Object object{{"format", model.format},         {"parts", std::move(parts)},
                      {"bytes", model.bytes},           {"signatures", std::move(signatures)},
                      {"operators", asJson(operators)}, {"unsupported", asJson(unsupported)}};
  addRequirements(object, requirements);
  return object;
}

} // namespace lathe
