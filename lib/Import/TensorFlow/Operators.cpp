#include "Import/TensorFlow/Operators.h"

#include "Import/Formulas/Formula.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Lowering/Records.h"
#include "Import/TensorFlow/Lowering/Uniform.h"
#include "Import/TensorFlow/Tagged.h"
#include "llvm/ADT/StringExtras.h"

MLIR_DEFINE_EXPLICIT_TYPE_ID(lathe::tf::TFDialect)

namespace lathe::tf {

TFDialect::TFDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TFDialect>()) {
  allowUnknownOperations();
}

void Operators::add(StringRef names, nn::Lowering lower, StringRef outputs) {
  for (const StringRef name : llvm::split(names, ' '))
    LATHE_CHECK(rows.try_emplace(name, Operator{lower, outputs}).second, "two rows for ", name);
}

void Operators::addPartial(StringRef names, nn::Lowering lower, StringRef outputs) {
  add(names, lower, outputs);
  for (const StringRef name : llvm::split(names, ' '))
    rows[name].isPartial = true;
}

const Operator *Operators::find(StringRef name) const {
  const auto found = rows.find(name);
  return found == rows.end() ? nullptr : &found->second;
}

std::vector<std::string> Operators::names() const {
  std::vector<std::string> all(rows.keys().begin(), rows.keys().end());
  llvm::sort(all);
  return all;
}

const Operators &operators() {
  static const Operators table = [] {
    Operators rows;
    for (const auto &[name, formula] : nn::formulas().rows)
      rows.add(name, formula.lower, formula.outputs);
    addAudioOps(rows);
    addCellOps(rows);
    addCrossingOps(rows);
    addCtcOps(rows);
    addHashingOps(rows);
    addMutableTableOps(rows);
    addOptionalOps(rows);
    addQuantizedOps(rows);
    addRaggedVariantOps(rows);
    addSetOps(rows);
    addSparseArithmeticOps(rows);
    addStatelessOps(rows);
    addColourOps(rows);
    addPatchOps(rows);
    addResamplingOps(rows);
    addSignalOps(rows);
    addSuppressionOps(rows);
    addTrainingOps(rows);
    addArrayOps(rows);
    addControlOps(rows);
    addCudnnOps(rows);
    addDatasetOps(rows);
    addLayerOps(rows);
    addListOps(rows);
    addMathOps(rows);
    addTableOps(rows);
    addTensorArrayOps(rows);
    addDiagonalOps(rows);
    addFormulaOps(rows);
    addRaggedOps(rows);
    addRandomOps(rows);
    addRareLayerOps(rows);
    addRearrangingOps(rows);
    addScatterOps(rows);
    addSearchOps(rows);
    addSparseOps(rows);
    addUniformOps(rows);
    addVariableOps(rows);
    return rows;
  }();
  return table;
}

void finishImport(ModuleOp module) {
  refuseRecordOutputs(module);
  startMutableTables(module);
  trackInitialization(module);
}

nn::Lowering findLowering(Operation *op) {
  if (op->hasAttr(kTaggedFunction))
    return lowerTagged;
  const Operator *row = operators().find(op->getName().stripDialect());
  return row && op->getName().getDialectNamespace() == "tf" ? row->lower : nullptr;
}

} // namespace lathe::tf
