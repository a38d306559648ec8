#include "Pipeline/Registry.h"

#include "Import/Importer.h"
#include "Import/Language/Language.h"
#include "Import/Onnx/Onnx.h"
#include "Import/TensorFlow/Operators.h"
#include "Import/TensorFlow/TensorFlow.h"
#include "Import/Torch/Torch.h"
#include "Pipeline/MixedText.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"
#include "Target/NNText/NNText.h"
#include "Target/StableHLO/StableHLO.h"
#include "mlir/Dialect/Quant/IR/Quant.h"

namespace lathe {
namespace {

template <nn::FindLowering Find>
void importInPlace(ModuleOp module) {
  mlir::OwningOpRef<ModuleOp> imported = nn::importModule(module, Find, {});
  module.getBodyRegion().takeBody(imported->getBodyRegion());
}

} // namespace

ArrayRef<Reader> readers() {
  static const std::array all{lm::reader(),        tfl::bundleReader(), tfl::reader(),
                              onnx::reader(),      torch::reader(),     nnTextReader(),
                              mixedTextReader(),   hlo::reader(),       tf::savedModelReader(),
                              tf::graphDefReader()};
  return all;
}

std::vector<std::shared_ptr<Target>> makeTargets() {
  const std::shared_ptr<Target> liteRt = tfl::target();
  return {liteRt, hlo::target(), nnTextTarget(*liteRt)};
}

void registerDialects(mlir::DialectRegistry &registry) {
  hlo::registerDialects(registry);
  registry.insert<mlir::func::FuncDialect, mlir::quant::QuantDialect, nn::NNDialect,
                  onnx::OnnxDialect, torch::AtenDialect, tf::TFDialect, tfl::TFLDialect>();
}

nn::Passes importPasses() {
  return {
      {"tf-to-nn", "Inline calls and lower the tf dialect", importInPlace<tf::findLowering>},
      {"tfl-to-nn", "Inline calls and lower the tfl dialect", importInPlace<tfl::findLowering>}};
}

nn::Pass openingPass(bool onlyLookups) {
  return {"nn-open-builtins", "Open the float composites that stand for builtins",
          [onlyLookups](ModuleOp module) { tfl::openFloatBuiltins(module, onlyLookups); }};
}

} // namespace lathe
