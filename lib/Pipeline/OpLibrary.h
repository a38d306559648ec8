// Ops that the user defines in terms of known ones; see docs/op-libraries.md.
#pragma once

#include "Import/Importer.h"

namespace lathe {

class OpLibraries : public nn::Definitions {
public:
  /// Reads the files that `selection` names. Throws, naming the file, if one is not a library.
  OpLibraries(MLIRContext *context, const nn::Selection &selection);

  std::optional<nn::Values> expand(nn::Builder &b, nn::Node &node) override;

private:
  nn::Values inlineDefinition(nn::Builder &b, FuncOp definition, ValueRange operands,
                              mlir::DictionaryAttr attributes, mlir::TypeRange recorded);

  bool keepsComposites;
  std::vector<mlir::OwningOpRef<ModuleOp>> modules;
  llvm::StringMap<FuncOp> byName;
  /// The ops that are being expanded. Inside its own definition, a name means the built-in op.
  SmallVector<FuncOp> open;
};

} // namespace lathe
