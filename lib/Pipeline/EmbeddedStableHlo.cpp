#include "Pipeline/EmbeddedStableHlo.h"

#include "Pipeline/XlaOps.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/StableHLO/StableHLO.h"

namespace lathe {

std::optional<nn::Values> EmbeddedStableHlo::expand(nn::Builder &b, nn::Node &node) {
  if (std::optional<nn::Values> defined = first.expand(b, node))
    return defined;
  const StringRef name = node.op->getName().getStringRef();
  if (const std::optional<tfl::StableHloOp> op = tfl::asStableHloOp(node))
    return hlo::lowerForeign(b, node, op->name, op->combiner);
  if (name == "tf.XlaSharding")
    return node[0];
  if (name != "tf.XlaCallModule")
    return lowerXlaOp(b, node);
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
