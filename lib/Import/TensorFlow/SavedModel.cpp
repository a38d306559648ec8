#include "Import/Importer.h"
#include "Import/TensorFlow/GraphReader.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Restore.h"
#include "Import/TensorFlow/TensorFlow.h"
#include "Support/Suggest.h"

#include <filesystem>
#include <set>

namespace lathe::tf {
namespace {

using MetaGraph = wire::MetaGraphDef;
constexpr llvm::StringLiteral kInitSignature = "__saved_model_init_op";

StringRef infoOf(StringRef metaGraph) {
  return fieldOf(metaGraph, MetaGraph::kMetaInfoDefFieldNumber);
}

/// The one whose tags are those asked for. Unasked, the only one, or else the one to serve.
StringRef selectMetaGraph(StringRef savedModel, ArrayRef<std::string> asked) {
  const auto metaGraphs = fieldsOf(savedModel, wire::SavedModel::kMetaGraphsFieldNumber);
  LATHE_REQUIRE(!metaGraphs.empty(), "it holds no graph");
  if (asked.empty() && metaGraphs.size() == 1)
    return metaGraphs[0];
  std::set<StringRef> wanted(asked.begin(), asked.end());
  if (wanted.empty())
    wanted = {"serve"};
  std::vector<std::string> offered;
  for (const StringRef metaGraph : metaGraphs) {
    const auto tags = fieldsOf(infoOf(metaGraph), MetaGraph::MetaInfoDef::kTagsFieldNumber);
    if (std::set(tags.begin(), tags.end()) == wanted)
      return metaGraph;
    offered.push_back(llvm::join(tags, ","));
  }
  fail("no graph has the tags ", quote(llvm::join(wanted, ",")), "; --tags can be ",
       quoteAll(offered));
}

template <typename Entries>
std::vector<EntryPoint::Tensor> sortedTensors(const Entries &entries) {
  std::vector<EntryPoint::Tensor> tensors;
  for (const auto &entry : entries) {
    const wire::TensorInfo &info = entry.value();
    LATHE_REQUIRE(
        !info.name().empty(), quote(entry.key()), " is a sparse or ragged tensor; export a ",
        "signature that takes and returns its dense parts, or choose another with --signature");
    tensors.push_back(
        {entry.key(), info.name(), {dtypeOf(info.dtype()), shapeOf(info.tensor_shape())}});
  }
  llvm::sort(tensors, [](const auto &a, const auto &b) { return a.name < b.name; });
  return tensors;
}

wire::CollectionDef collectionOf(StringRef metaGraph, StringRef key) {
  for (const StringRef entry : fieldsOf(metaGraph, MetaGraph::kCollectionDefFieldNumber))
    if (entryOf(entry).first == key)
      return parse<wire::CollectionDef>(entryOf(entry).second);
  return {};
}

/// The node that runs once after the variables are restored; empty if there is none.
std::string initNodeOf(StringRef metaGraph, const wire::SignatureDef &signature) {
  if (!signature.outputs().empty())
    return signature.outputs(0).value().name();
  for (const char *key : {"saved_model_main_op", "legacy_init_op"})
    if (const auto nodes = collectionOf(metaGraph, key).node_list(); !nodes.value().empty())
      return nodes.value(0);
  return "";
}

llvm::StringMap<std::string> assetsOf(StringRef metaGraph, const std::filesystem::path &folder) {
  const wire::CollectionDef collection = collectionOf(metaGraph, "saved_model_assets");
  SmallVector<StringRef> messages = fieldsOf(metaGraph, MetaGraph::kAssetFileDefFieldNumber);
  if (messages.empty())
    for (const auto &any : collection.any_list().value())
      messages.push_back(any.value());
  llvm::StringMap<std::string> paths;
  for (const StringRef message : messages) {
    const auto asset = parse<wire::AssetFileDef>(message);
    const std::filesystem::path name(asset.filename());
    LATHE_REQUIRE(name.is_relative() && !llvm::is_contained(name, ".."), "the asset ",
                  quote(asset.filename()), " lies outside the model's folder");
    paths[Edge(asset.tensor_info().name()).node] = folder / name;
  }
  return paths;
}

} // namespace

bool isSavedModelFile(StringRef file) {
  return looksLikeText(file) ? file.take_front(1 << 12).contains("meta_graphs")
                             : file.starts_with("\x08\x01\x12");
}

mlir::OwningOpRef<ModuleOp> importSavedModel(MLIRContext *context, const ModelFile &source,
                                             const nn::Selection &selection) {
  // One in memory has no variables or assets beside it, wherever the process is.
  const std::string path = source.path.empty() ? "/dev/null/saved_model.pb" : source.path;
  const Bytes file = toBinary(source.content, wire::SavedModel());
  const StringRef metaGraph = selectMetaGraph(file.view, selection.tags);
  Graph graph(file.share(fieldOf(metaGraph, MetaGraph::kGraphDefFieldNumber)),
              fieldOf(infoOf(metaGraph), MetaGraph::MetaInfoDef::kStrippedOpListFieldNumber));
  std::map<std::string, wire::SignatureDef> signatures;
  for (const StringRef entry : fieldsOf(metaGraph, MetaGraph::kSignatureDefFieldNumber))
    signatures[entryOf(entry).first.str()] = parse<wire::SignatureDef>(entryOf(entry).second);

  GraphReader reader(graph, context);
  reader.assets = assetsOf(metaGraph, std::filesystem::path(path).replace_filename("assets"));
  if (const std::string init = initNodeOf(metaGraph, signatures[kInitSignature.str()]);
      !init.empty())
    nn::markInitializer(reader.addEntryPoint({.key = "__initialize", .targets = {init}}));
  signatures.erase(kInitSignature.str());
  signatures.erase("__saved_model_train_op");
  LATHE_REQUIRE(!signatures.empty(), "it has no signature; save it with tf.saved_model.save(..., ",
                "signatures=...) or with Keras's model.export()");
  const auto range = llvm::make_first_range(signatures);
  const std::vector<std::string> keys(range.begin(), range.end());
  for (const std::string &key : selection.signatures)
    LATHE_REQUIRE(signatures.contains(key), "there is no signature ", quote(key),
                  "; the model has ", quoteAll(keys), suggestion(key, keys));
  for (const auto &[key, signature] : signatures)
    if (selection.signatures.empty() || llvm::is_contained(selection.signatures, key))
      reader.addEntryPoint(
          {key, sortedTensors(signature.inputs()), sortedTensors(signature.outputs())});

  mlir::OwningOpRef<ModuleOp> module = nn::importModule(*reader.finish(), findLowering, selection);
  const StringRef saver = fieldOf(metaGraph, MetaGraph::kSaverDefFieldNumber);
  restoreVariables(*module, graph, fieldOf(saver, wire::SaverDef::kRestoreOpNameFieldNumber),
                   fieldOf(metaGraph, MetaGraph::kObjectGraphDefFieldNumber),
                   std::filesystem::path(path).replace_filename("variables") / "variables");
  finishImport(*module);
  return module;
}

} // namespace lathe::tf
