#include "Pipeline/StableHlo.h"

#include "llvm/ADT/StringSwitch.h"

namespace lathe {
namespace {

/// The StableHLO op that is all of a .tflite's subgraph, or nothing if the subgraph is empty.
StringRef combinerOf(const nn::Node &node, StringRef option) {
  auto body = mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(
      node.op, node.attribute<mlir::FlatSymbolRefAttr>(option));
  LATHE_REQUIRE(body && !body.empty(), "its subgraph is missing");
  const auto ops = body.front().without_terminator();
  if (ops.empty())
    return "";
  const StringRef combiner = llvm::StringSwitch<StringRef>(ops.begin()->getName().stripDialect())
                                 .Cases({"stablehlo_add", "add"}, "add")
                                 .Cases({"stablehlo_multiply", "mul"}, "multiply")
                                 .Cases({"stablehlo_maximum", "maximum"}, "maximum")
                                 .Cases({"stablehlo_minimum", "minimum"}, "minimum")
                                 .Cases({"stablehlo_and", "logical_and"}, "and")
                                 .Case("logical_or", "or")
                                 .Default("");
  LATHE_REQUIRE(llvm::hasSingleElement(ops) && !combiner.empty(),
                "its subgraph must be one sum, product, maximum, minimum or logical op");
  return combiner;
}

} // namespace

Flags flagsOf(StableHloOptions &options) {
  return {enumFlag<hlo::FileForm>("--stablehlo-form",
                                  "How StableHLO is stored (default: by the output's name)",
                                  {"text", "artifact", "exported"}, options.form),
          enumFlag<hlo::QuantizedTypes>(
              "--quantized-types",
              "Quantized types in StableHLO, or plain integer arithmetic (default: keep)",
              {"keep", "integer"}, options.types)};
}

std::optional<hlo::FileForm> stableHloFormOf(StringRef path) {
  if (path.ends_with(".mlirbc"))
    return hlo::FileForm::Artifact;
  return path.ends_with(".jax") ? std::optional(hlo::FileForm::Exported) : std::nullopt;
}

std::map<std::string, int64_t> writeStableHlo(ModuleOp module, const StableHloOptions &options,
                                              StringRef path, const AtomicFile &file) {
  const hlo::Output output{
      options.form.value_or(stableHloFormOf(path).value_or(hlo::FileForm::Text)),
      options.types.value_or(hlo::QuantizedTypes::Keep)};
  hlo::legalize(module, output.types);
  return hlo::write(module, output, file);
}

std::optional<nn::Values> EmbeddedStableHlo::expand(nn::Builder &b, nn::Node &node) {
  if (std::optional<nn::Values> defined = first.expand(b, node))
    return defined;
  const StringRef name = node.op->getName().getStringRef();
  if (name == "tfl.stablehlo_gather")
    return hlo::lowerForeign(b, node, "gather", "");
  if (name == "tfl.stablehlo_reduce_window")
    return hlo::lowerForeign(b, node, "reduce_window", combinerOf(node, "body_subgraph_index"));
  if (name == "tfl.stablehlo_scatter")
    return hlo::lowerForeign(b, node, "scatter",
                             combinerOf(node, "update_computation_subgraph_index"));
  if (name == "tf.XlaSharding")
    return node[0];
  if (name != "tf.XlaCallModule")
    return std::nullopt;
  std::vector<std::string> platforms;
  if (auto listed = node.op->getAttrOfType<mlir::ArrayAttr>("platforms"))
    for (const Attribute platform : listed)
      platforms.push_back(isa<mlir::StringAttr>(platform) ? cast<mlir::StringAttr>(platform).str()
                                                          : "");
  // The context owns the bytes, and outlives all that is made of them.
  return hlo::inlineModule(b, {node.text("module"), std::make_shared<int>()}, platforms,
                           node.range(0), &first);
}

} // namespace lathe
