#include "Import/TensorFlow/ObjectGraph.h"

#include "llvm/ADT/MapVector.h"

namespace lathe::tf {
namespace {

/// The model and its checkpoint each have a graph of objects. Their nodes match by path.
std::map<int, std::string> keysOfObjects(const wire::ObjectGraph &model,
                                         const wire::ObjectGraph &saved) {
  std::map<int, std::string> keys;
  llvm::MapVector<int64_t, int> twins;
  twins[0] = 0;
  for (size_t i = 0; i < twins.size(); ++i) {
    const auto [id, twin] = twins.begin()[i];
    if (id < 0 || id >= model.nodes_size() || twin < 0 || twin >= saved.nodes_size())
      continue;
    for (const auto &attribute : saved.nodes(twin).attributes())
      if (attribute.name() == "VARIABLE_VALUE")
        keys[static_cast<int>(id)] = attribute.checkpoint_key();
    llvm::StringMap<int> savedChildren;
    for (const auto &child : saved.nodes(twin).children())
      savedChildren[child.local_name()] = child.node_id();
    for (const auto &child : model.nodes(static_cast<int>(id)).children())
      if (savedChildren.contains(child.local_name()))
        twins.insert({child.node_id(), savedChildren[child.local_name()]});
  }
  return keys;
}

} // namespace

std::vector<std::pair<const GraphNode *, std::string>>
checkpointKeysByObject(Graph &graph, StringRef objects, Bundle &checkpoint) {
  const Tensor stored = checkpoint.read({"_CHECKPOINTABLE_OBJECT_GRAPH"})[0].decoded;
  LATHE_REQUIRE(stored.dtype() == DType::String && stored.size() == 1,
                "the checkpoint's object graph is damaged");
  const auto model = parse<wire::ObjectGraph>(objects);
  const std::map<int, std::string> keys =
      keysOfObjects(model, parse<wire::ObjectGraph>(stored.data<std::string_view>()[0]));
  llvm::StringMap<const wire::ObjectGraph::Function *> functions;
  for (const auto &entry : model.concrete_functions())
    functions[entry.key()] = &entry.value();

  std::vector<std::pair<const GraphNode *, std::string>> found;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const GraphNode &call = graph.nodes[i];
    const auto *function =
        functions.lookup(parse<wire::AttrValue>(call.attribute("f")).func().name());
    if (!function)
      continue;
    // A function's objects follow its own arguments.
    const auto inputs =
        llvm::filter_to_vector(call.inputs, [](const Edge &e) { return !e.isControl; });
    for (auto [id, input] :
         llvm::zip(llvm::reverse(function->bound_inputs()), llvm::reverse(inputs)))
      if (const GraphNode *handle = graph.nodes.find(input.node); handle && keys.contains(id))
        found.emplace_back(handle, keys.at(id));
  }
  return found;
}

} // namespace lathe::tf
