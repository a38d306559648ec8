#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Selection.h"

namespace lathe {

/// Every dialect that a model can be in.
void registerDialects(mlir::DialectRegistry &registry);

/// Owns the IR of one job, and gathers the warnings that come up in it.
class Workspace {
public:
  Workspace();

  MLIRContext context;
  std::vector<std::string> warnings;
  /// Those of them that tell of 64-bit arithmetic that is done in fewer bits. They are remarks.
  std::vector<std::string> narrowings;
};

/// A model as it was read: the reference graph, in nn.
struct LoadedModel {
  mlir::OwningOpRef<ModuleOp> module;
  /// "SavedModel", "GraphDef", "TFLite" or "MLIR".
  std::string format;
  /// The size of its graph and weight files.
  uint64_t bytes = 0;
  /// The file's own operators by name, for a format that stores them in running order.
  std::map<std::string, int64_t> operators;
  /// The file itself, if it is a .tflite whose signatures are the module's as they stand.
  Bytes tflite;
  /// The layers of the assertions that were dropped, though an input could fail them.
  std::vector<std::string> uncheckedLayers;
};

/// Tells the format from the content. Throws, naming the file, if it cannot be read.
LoadedModel loadModel(Workspace &workspace, const std::string &path,
                      const nn::Selection &selection);

/// As loadModel, but throws unless every op is understood.
LoadedModel loadRunnable(Workspace &workspace, const std::string &path,
                         const nn::Selection &selection);

} // namespace lathe
