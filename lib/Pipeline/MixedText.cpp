#include "Pipeline/MixedText.h"

#include "Import/MlirText.h"
#include "Import/TensorFlow/Operators.h"
#include "Import/TensorFlow/Text/Adopt.h"
#include "Import/TensorFlow/Text/Attributes.h"
#include "Import/TensorFlow/Text/Syntax.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Text/Text.h"
#include "Target/StableHLO/StableHLO.h"

namespace lathe {
namespace {

nn::Lowering findLowering(Operation *op) {
  for (const nn::FindLowering find : {tf::findLowering, tfl::findTextLowering, hlo::findLowering})
    if (const nn::Lowering lowering = find(op))
      return lowering;
  return nullptr;
}

bool recognizes(const ModelFile &file) {
  const StringRef text = file.content.view;
  return !file.isInFolder && isMlirText(text) &&
         (tfl::hasTextOps(text) || !hlo::isStableHloText(text));
}

void read(MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
          LoadedModel &model) {
  tf::loadTextDialects(context);
  tfl::loadTextDialects(context);
  // An op of any other dialect is then a blocker with a name, and no error of syntax.
  context->allowUnregisteredDialects();
  const mlir::OwningOpRef<ModuleOp> edge = parseMlirText(context, file.content.view);
  hlo::adoptOps(*edge);
  tf::adoptOps(*edge);
  tfl::adoptText(*edge);
  if (tfl::hasTextOps(file.content.view))
    model.target = tfl::target()->name();
  model.module = tf::importText(*edge, findLowering, selection);
}

} // namespace

Reader mixedTextReader() { return {"MLIR", recognizes, read}; }

} // namespace lathe
