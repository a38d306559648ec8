#include "Import/Importer.h"
#include "Import/TensorFlow/GraphReader.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/TensorFlow.h"
#include "llvm/Support/Regex.h"

namespace lathe::tf {
namespace {

std::vector<std::string> unreadNodes(Graph &graph) {
  llvm::DenseSet<StringRef> read;
  for (size_t i = 0; i < graph.nodes.size(); ++i)
    for (const Edge &edge : graph.nodes[i].inputs)
      read.insert(edge.node);
  std::vector<std::string> names;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GraphNode &node = graph.nodes[i];
    const Operator *row = operators().find(node.op);
    if (!read.contains(node.name) && !node.inputs.empty() && (!row || !row->outputs.empty()))
      names.push_back(node.name.str());
  }
  LATHE_REQUIRE(!names.empty(), "it is not clear what the outputs are; name them with --outputs");
  return names;
}

} // namespace

bool isGraphDef(StringRef file) {
  if (!looksLikeText(file))
    return file.starts_with("\x0a") || file.starts_with("\x12") || file.starts_with("\x22");
  std::string start = file.take_front(1 << 16).str();
  std::erase(start, '\0');
  return llvm::Regex("(^|[^a-z_])node *:? *[{<]").match(start);
}

mlir::OwningOpRef<ModuleOp> importGraphDef(MLIRContext *context, const Bytes &file,
                                           const nn::Selection &selection) {
  Graph graph(toBinary(file, wire::GraphDef()));
  LATHE_REQUIRE(graph.nodes.size() > 0, "it holds no graph");
  EntryPoint entry{nn::kDefaultSignature.str()};
  // An input that is no placeholder is cut out by the importer, which can infer its type.
  for (const std::string &name : selection.inputs)
    if (const GraphNode *node = graph.nodes.find(Edge(name).node))
      if (const std::optional<Spec> spec = placeholderSpec(graph, *node))
        entry.inputs.push_back({name, name, *spec});
  for (const std::string &name : selection.outputs.empty() ? unreadNodes(graph) : selection.outputs)
    entry.outputs.push_back({name, name});
  GraphReader reader(graph, context);
  reader.addEntryPoint(entry);
  if (constexpr const char *kFillsTables = "init_all_tables"; graph.nodes.find(kFillsTables))
    nn::markInitializer(reader.addEntryPoint({.key = "__initialize", .targets = {kFillsTables}}));
  mlir::OwningOpRef<ModuleOp> module = nn::importModule(*reader.finish(), findLowering, selection);
  finishImport(*module);
  return module;
}

} // namespace lathe::tf
