// A format that models are read from. Pipeline/Registry.cpp lists them.
#pragma once

#include "Dialect/NN/IR/Dialect.h"
#include "Import/Chat.h"
#include "Import/Selection.h"

namespace lathe {

struct ModelFile {
  /// Empty for a model in memory.
  std::string path;
  Bytes content;
  /// Whether it was found as a folder's saved_model.pb or config.json.
  bool isInFolder = false;
};

/// A model as it was read: the reference graph, in nn.
struct LoadedModel {
  mlir::OwningOpRef<ModuleOp> module;
  /// The reader's name for it.
  std::string format;
  /// The size of its graph and weight files.
  uint64_t bytes = 0;
  /// The file's own operators by name, for a format that stores them in running order.
  std::map<std::string, int64_t> operators;
  /// The target whose format this is, if the file says just how its ops are quantized and rounded.
  std::string target;
  /// Then also the file itself, if its signatures are the module's as they stand.
  Bytes file;
  /// The layers of the assertions that were dropped, though an input could fail them.
  std::vector<std::string> uncheckedLayers;
  /// For a language model's folder.
  std::optional<Chat> chat;
  /// For a bundle: what each of its parts is, and its size.
  std::vector<std::pair<std::string, uint64_t>> parts;
};

struct Reader {
  StringRef format;
  bool (*recognizes)(const ModelFile &);
  /// `format` and the file's own `bytes` are set already.
  void (*read)(MLIRContext *, const ModelFile &, const nn::Selection &, LoadedModel &);
};

} // namespace lathe
