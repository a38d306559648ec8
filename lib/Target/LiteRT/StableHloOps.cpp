// The builtins that come from StableHLO.
#include "Dialect/NN/IR/CompositeOps.h"
#include "Import/Importer.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/LiteRT.h"
#include "llvm/ADT/StringSwitch.h"

namespace lathe::tfl {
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

std::optional<StableHloOp> asStableHloOp(const nn::Node &node) {
  const StringRef name = node.op->getName().getStringRef();
  if (name == "tfl.stablehlo_gather")
    return StableHloOp{"gather", ""};
  if (name == "tfl.stablehlo_reduce_window")
    return StableHloOp{"reduce_window", combinerOf(node, "body_subgraph_index")};
  if (name == "tfl.stablehlo_scatter")
    return StableHloOp{"scatter", combinerOf(node, "update_computation_subgraph_index")};
  return std::nullopt;
}

Operation *makeComposite(nn::Builder &b, StringRef name, mlir::TypeRange results,
                         ValueRange operands, mlir::DictionaryAttr attributes) {
  mlir::OpBuilder &ops = b.ops;
  const std::string options = encodeOptions(attributes);
  const auto settings =
      ops.getDictionaryAttr({ops.getNamedAttr("name", ops.getStringAttr(name)),
                             ops.getNamedAttr("decomposition_subgraph_index", ops.getUnitAttr()),
                             ops.getNamedAttr("composite_attributes", ops.getStringAttr(options))});
  auto composite = nn::CompositeOp::create(b.ops, b.location, results, operands,
                                           "tfl.stablehlo_composite", settings);
  composite->setDiscardableAttr(nn::kKeptAttributes, decodeOptions(ops.getContext(), options));
  return composite;
}

} // namespace lathe::tfl
