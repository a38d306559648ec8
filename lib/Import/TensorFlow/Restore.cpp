#include "Import/TensorFlow/Restore.h"

#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Import/Tables.h"
#include "Import/TensorFlow/Files/Attributes.h"
#include "Import/TensorFlow/Files/Bundle.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/ObjectGraph.h"
#include "llvm/ADT/SetVector.h"

#include <filesystem>

namespace lathe::tf {
namespace {

/// An entry of the checkpoint, and which part of it: "4 6 0,2:-" is rows 0 and 1 of a 4x6 tensor.
struct Source {
  std::string key;
  std::string slice;
};

/// Follows the results of RestoreV2 ops to the variables that they are assigned to.
class Tracer {
public:
  Tracer(Graph &graph, MLIRContext *context) : graph(graph), context(context) {}

  llvm::StringMap<Source> sources;

  void traceFrom(StringRef root) {
    llvm::SetVector<const GraphNode *> reached;
    if (const GraphNode *node = graph.nodes.find(Edge(root).node))
      reached.insert(node);
    for (size_t i = 0; i < reached.size(); ++i) {
      visit({graph.nodes, {}}, *reached[i], 0);
      for (const Edge &edge : reached[i]->inputs)
        if (const GraphNode *input = graph.nodes.find(edge.node))
          reached.insert(input);
    }
  }

  /// For a variable that the restore op did not lead to.
  void addSource(const GraphNode &handle, const std::string &key) {
    sources.try_emplace(variableAt({graph.nodes, {}}, Edge(handle.name)), Source{key});
  }

private:
  struct Scope {
    Nodes &nodes;
    /// The variable that each of the function's arguments stands for.
    llvm::StringMap<std::string> arguments;
  };

  static Edge throughIdentities(const Scope &scope, Edge edge) {
    for (size_t steps = 0; steps < scope.nodes.size(); ++steps) {
      const GraphNode *node = scope.nodes.find(edge.node);
      if (!node || node->op != "Identity" || node->inputs.empty())
        break;
      edge = node->inputs[0];
    }
    return edge;
  }

  static std::string variableAt(const Scope &scope, const Edge &edge) {
    const StringRef name = throughIdentities(scope, edge).node;
    const GraphNode *node = scope.nodes.find(name);
    if (!node)
      return scope.arguments.lookup(name);
    auto text = [&](StringRef key) {
      return fieldOf(node->attribute(key), wire::AttrValue::kSFieldNumber);
    };
    return variableName(text("container"), text("shared_name"), name);
  }

  std::string stringAt(const Scope &scope, const Edge &edge, unsigned index) {
    const GraphNode *node = scope.nodes.find(edge.node);
    Tensor &strings = constants[node];
    if (!strings && node)
      if (auto value = dyn_cast_or_null<mlir::ElementsAttr>(
              convertAttribute(context, graph.bytes.share(node->attribute("value")))))
        strings = nn::fromAttribute(value);
    LATHE_REQUIRE(strings.dtype() == DType::String && index < strings.size(),
                  "the restore op does not name its tensors with constants");
    return std::string(strings.data<std::string_view>()[index]);
  }

  void noteRestored(const Scope &scope, StringRef variable, const Edge &assigned) {
    const Edge value = throughIdentities(scope, assigned);
    const GraphNode *restore = scope.nodes.find(value.node);
    if (restore && restore->op == "RestoreV2" && restore->inputs.size() >= 3)
      sources[variable] = {stringAt(scope, restore->inputs[1], value.index.value_or(0)),
                           stringAt(scope, restore->inputs[2], value.index.value_or(0))};
  }

  void visit(const Scope &scope, const GraphNode &node, int depth) {
    constexpr int kMaxCallDepth = 8;
    if ((node.op == "AssignVariableOp" || node.op == "Assign") && node.inputs.size() >= 2) {
      noteRestored(scope, variableAt(scope, node.inputs[0]), node.inputs[1]);
    } else if (node.op.starts_with("LookupTableImport") && node.inputs.size() >= 3) {
      noteRestored(scope, cat(variableAt(scope, node.inputs[0]), nn::kKeysSuffix), node.inputs[1]);
      noteRestored(scope, cat(variableAt(scope, node.inputs[0]), nn::kValuesSuffix),
                   node.inputs[2]);
    } else if (node.op.ends_with("PartitionedCall") && depth < kMaxCallDepth) {
      GraphFunction &callee =
          graph.function(parse<wire::AttrValue>(node.attribute("f")).func().name());
      Scope inner{callee.nodes, {}};
      for (auto [argument, edge] : llvm::zip(callee.signature.input_arg(), node.inputs))
        inner.arguments[argument.name()] = variableAt(scope, edge);
      for (size_t i = 0; i < callee.nodes.size(); ++i)
        visit(inner, callee.nodes[i], depth + 1);
    }
  }

  Graph &graph;
  MLIRContext *context;
  llvm::DenseMap<const GraphNode *, Tensor> constants;
};

Value takeSlice(nn::Builder &b, Value whole, StringRef slice) {
  if (slice.empty())
    return whole;
  int64_t axis = 0;
  for (const StringRef extent : llvm::split(slice.substr(slice.rfind(' ') + 1), ':')) {
    int64_t start = 0;
    int64_t size = -1;
    LATHE_REQUIRE(extent == "-" || (!extent.split(',').first.getAsInteger(10, start) &&
                                    !extent.split(',').second.getAsInteger(10, size)),
                  "the slice ", quote(slice), " is malformed");
    whole = b.slice(whole, axis++, start, size);
  }
  return isa<nn::ConstantOp>(whole.getDefiningOp()) ? whole : b.constant(nn::constantValue(whole));
}

} // namespace

void restoreVariables(ModuleOp module, Graph &graph, StringRef restoreOp, StringRef objects,
                      const std::string &prefix) {
  llvm::MapVector<StringRef, Type> variables;
  llvm::DenseSet<StringRef> columns;
  module.walk([&](nn::ReadVariableOp read) {
    if (read->hasAttr(kIsMutable))
      columns.insert(read.getVariable());
    if (const std::optional<StringRef> flagged = variableOfFlag(read.getVariable()))
      variables.insert({*flagged, Type()});
    else
      variables[read.getVariable()] = read.getType();
  });
  if (variables.empty())
    return;
  Tracer tracer(graph, module.getContext());
  tracer.traceFrom(restoreOp);
  auto lacksSource = [&](const auto &variable) { return !tracer.sources.contains(variable.first); };
  std::optional<Bundle> checkpoint;
  if (std::error_code ignored; !objects.empty() && llvm::any_of(variables, lacksSource) &&
                               std::filesystem::exists(prefix + ".index", ignored))
    for (const auto &[handle, key] :
         checkpointKeysByObject(graph, objects, checkpoint.emplace(prefix)))
      tracer.addSource(*handle, key);
  // A table that is missing from the checkpoint starts empty, as it does in TensorFlow.
  variables.remove_if(lacksSource);
  if (variables.empty())
    return;

  std::vector<std::string> keys;
  for (const auto &[name, type] : variables)
    keys.push_back(tracer.sources[name].key);
  const std::vector<Bundle::Entry> entries =
      (checkpoint ? *checkpoint : checkpoint.emplace(prefix)).read(keys);
  auto ops = mlir::OpBuilder::atBlockBegin(&nn::ensureInitializer(module).front());
  for (auto [variable, entry] : llvm::zip(variables, entries)) {
    const auto &[name, declared] = variable;
    nn::Builder b(ops, mlir::NameLoc::get(ops.getStringAttr(name)));
    const mlir::ShapedType type = nn::typeOf(ops.getContext(), entry.spec);
    const Value value = takeSlice(b,
                                  b.constant(entry.decoded ? nn::toAttribute(type, entry.decoded)
                                                           : nn::toAttribute(type, entry.bytes)),
                                  tracer.sources[name].slice);
    const bool isColumn = columns.contains(name);
    LATHE_REQUIRE(!declared || isColumn || nn::specOf(value).compatible(nn::specOf(declared)),
                  "the variable ", quote(name), " is ", nn::specOf(declared),
                  ", but the checkpoint holds ", nn::specOf(value));
    auto write = nn::AssignVariableOp::create(ops, b.location, value, name);
    if (isColumn)
      write->setAttr(kIsMutable, ops.getUnitAttr());
  }
}

} // namespace lathe::tf
