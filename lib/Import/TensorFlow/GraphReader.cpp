#include "Import/TensorFlow/GraphReader.h"

#include "Import/Importer.h"
#include "Import/TensorFlow/Dataflow.h"
#include "Import/TensorFlow/Decoders.h"
#include "Import/TensorFlow/Files/Attributes.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Tagged.h"

namespace lathe::tf {
namespace {

/// A node's results, and which of them each named output holds.
struct Outputs {
  struct Group {
    std::string name;
    size_t first;
    size_t count;
  };

  void add(StringRef name, ArrayRef<Type> more) {
    groups.push_back({name.str(), types.size(), more.size()});
    types.append(more.begin(), more.end());
  }

  SmallVector<Group, 1> groups;
  SmallVector<Type, 1> types;
};

/// The length of a list of outputs: a number, or the length of a list of dtypes.
size_t lengthOf(const GraphNode &node, StringRef attribute) {
  const auto value = parse<wire::AttrValue>(node.attribute(attribute));
  const int64_t length = value.has_list() ? value.list().type_size() : value.i();
  LATHE_REQUIRE(length >= 0 && length < (1 << 20), "the node ", quote(node.name), " has ", length,
                " outputs");
  return length;
}

Outputs outputsFromRow(const GraphNode &node, StringRef row, Type untyped) {
  Outputs outputs;
  for (StringRef output; !row.empty();) {
    std::tie(output, row) = row.split(' ');
    const auto [name, length] = output.split('*');
    outputs.add(name, SmallVector<Type, 1>(length.empty() ? 1 : lengthOf(node, length), untyped));
  }
  return outputs;
}

/// For an op without a row the types matter: with them, the layers after it can still be checked.
Outputs outputsFromDefinition(const GraphNode &node, const wire::OpDef &definition,
                              MLIRContext *context) {
  auto attribute = [&](StringRef name) {
    for (const auto &declared : definition.attr())
      if (declared.name() == name && node.attribute(name).empty())
        return declared.default_value();
    return parse<wire::AttrValue>(node.attribute(name));
  };
  const wire::AttrValue shapes = attribute("_output_shapes");
  Outputs outputs;
  for (const auto &output : definition.output_arg()) {
    SmallVector<int> dtypes(output.number_attr().empty() ? 1 : lengthOf(node, output.number_attr()),
                            output.type_attr().empty() ? output.type()
                                                       : attribute(output.type_attr()).type());
    if (!output.type_list_attr().empty())
      dtypes = llvm::to_vector(attribute(output.type_list_attr()).list().type());
    SmallVector<Type> types;
    for (const int dtype : dtypes) {
      const auto position = static_cast<int>(outputs.types.size() + types.size());
      const auto shape = position < shapes.list().shape_size()
                             ? shapeOf(shapes.list().shape(position))
                             : std::nullopt;
      types.push_back(findDType(dtype) ? Type(nn::typeOf(context, {dtypeOf(dtype), shape}))
                                       : mlir::NoneType::get(context));
    }
    outputs.add(output.name(), types);
  }
  return outputs;
}

/// The node as a NodeDef whose inputs have no names. Attributes keep the bytes that they had.
std::string standaloneNodeDef(const GraphNode &node, size_t inputCount) {
  wire::NodeDef definition;
  definition.set_name(node.op.str());
  definition.set_op(node.op.str());
  for (size_t i = 0; i < inputCount; ++i)
    definition.add_input("");
  for (const auto &[name, bytes] : node.attributes) {
    if (name.starts_with("_"))
      continue;
    wire::AttrEntry &entry = *definition.add_attr();
    entry.set_key(name.str());
    *entry.mutable_value() = parse<wire::AttrValue>(bytes);
  }
  return definition.SerializeAsString();
}

} // namespace

/// Builds one function from the nodes of a graph or of a library function.
class GraphReader::Body {
public:
  Body(GraphReader &reader, Nodes &nodes, FuncOp function)
      : reader(reader), nodes(nodes), function(function), ops(function.getBody()),
        states(nodes.size()) {}

  void feed(const Edge &edge, Value value) { fed[{edge.node, edge.index.value_or(0)}] = value; }

  /// Emits what `results` and `effects` need, in the file's order as far as the edges allow.
  nn::Values build(ArrayRef<Edge> results, ArrayRef<Edge> effects) {
    std::vector<size_t> needed;
    auto need = [&](const Edge &edge) {
      if (const std::optional<size_t> source = sourceOf(edge)) {
        if (states[*source].readers.empty())
          needed.push_back(*source);
        states[*source].readers.push_back(&edge);
      }
    };
    llvm::for_each(results, need);
    llvm::for_each(effects, need);
    for (size_t i = 0; i < needed.size(); ++i)
      llvm::for_each(nodes[needed[i]].inputs, need);
    llvm::sort(needed);
    for (const size_t position : needed)
      emitAfterInputs(position);
    for (const size_t position : needed)
      noteExtraEdges(position);
    nn::Values values;
    for (const Edge &edge : results)
      resolve(edge, values);
    return values;
  }

  ExtraEdges extraEdges;

private:
  struct State {
    SmallVector<const Edge *, 2> readers;
    bool isOpen = false;
    bool isEmitted = false;
    Outputs outputs;
    ValueRange values;
    Operation *op = nullptr;
  };

  /// Whether the edge closes a loop. It becomes no operand.
  bool isBackEdge(const GraphNode &user, const Edge &edge) const {
    const GraphNode *source = user.op.ends_with("Merge") ? nodes.find(edge.node) : nullptr;
    return source && source->op.ends_with("NextIteration") && !edge.isControl && !fedValue(edge);
  }

  void noteExtraEdges(size_t position) {
    Operation *op = states[position].op;
    for (const Edge &edge : nodes[position].inputs) {
      const std::optional<size_t> source = sourceOf(edge);
      if (!op || !source || !states[*source].op)
        continue;
      if (edge.isControl)
        extraEdges.controls[op].push_back(states[*source].op);
      else if (isBackEdge(nodes[position], edge))
        extraEdges.backEdges[op] = states[*source].op;
    }
  }

  Value fedValue(const Edge &edge) const {
    return edge.output.empty() ? fed.lookup({edge.node, edge.index.value_or(0)}) : Value();
  }

  /// The node that must run for `edge`, unless its value comes from outside.
  std::optional<size_t> sourceOf(const Edge &edge) const {
    if (fedValue(edge))
      return std::nullopt;
    const std::optional<size_t> position = nodes.positionOf(edge.node);
    LATHE_REQUIRE(position, "there is no node ", quote(edge.node));
    return position;
  }

  void emitAfterInputs(size_t root) {
    SmallVector<std::pair<size_t, size_t>> stack{{root, 0}};
    while (!stack.empty()) {
      const auto [position, nextInput] = stack.back();
      const GraphNode &node = nodes[position];
      states[position].isOpen = true;
      if (states[position].isEmitted || nextInput == node.inputs.size()) {
        if (!std::exchange(states[position].isEmitted, true))
          emit(node, states[position]);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      const std::optional<size_t> source = sourceOf(node.inputs[nextInput]);
      if (!source || states[*source].isEmitted || isBackEdge(node, node.inputs[nextInput]))
        continue;
      LATHE_REQUIRE(!states[*source].isOpen, "the graph has a cycle through ", quote(node.name));
      stack.emplace_back(*source, 0);
    }
  }

  void resolve(const Edge &edge, nn::Values &values) {
    if (edge.isControl)
      return;
    const std::optional<size_t> source = sourceOf(edge);
    if (!source)
      return values.push_back(fedValue(edge));
    const State &state = states[*source];
    ValueRange group = state.values;
    if (!edge.output.empty() && state.outputs.groups.size() > 1) {
      const auto *named =
          llvm::find_if(state.outputs.groups, [&](const auto &g) { return g.name == edge.output; });
      LATHE_REQUIRE(named != state.outputs.groups.end(), "the node ", quote(edge.node),
                    " has no output ", quote(edge.output));
      group = group.slice(named->first, named->count);
    }
    if (!edge.output.empty() && !edge.index)
      return values.append(group.begin(), group.end());
    const unsigned index = edge.index.value_or(0);
    LATHE_REQUIRE(index < group.size(), "the node ", quote(edge.node), " has no output ", index);
    values.push_back(group[index]);
  }

  Outputs outputsOf(const GraphNode &node, const State &state) {
    if (reader.graph.hasFunction(node.op))
      return outputsFromDefinition(node, reader.graph.function(node.op).signature,
                                   ops.getContext());
    if (const Operator *row = operators().find(node.op);
        row && !(row->isPartial && reader.graph.opDef(node.op)))
      return outputsFromRow(node, row->outputs, ops.getNoneType());
    if (const std::optional<wire::OpDef> definition = reader.graph.opDef(node.op))
      return outputsFromDefinition(node, *definition, ops.getContext());
    // All that is known of this op is what other nodes read from it.
    std::map<StringRef, size_t> counts;
    for (const Edge *edge : state.readers)
      if (!edge->isControl)
        counts[edge->output] =
            std::max<size_t>(counts[edge->output], std::min(edge->index.value_or(0), 1U << 16) + 1);
    Outputs outputs;
    for (const auto &[name, count] : counts)
      outputs.add(name, SmallVector<Type>(count, ops.getNoneType()));
    return outputs;
  }

  Attribute convert(StringRef bytes) {
    constexpr size_t kOftenRepeated = 64;
    auto make = [&] { return convertAttribute(ops.getContext(), reader.graph.bytes.share(bytes)); };
    if (bytes.size() > kOftenRepeated)
      return make();
    Attribute &known = reader.attributesByBytes[bytes];
    return known ? known : known = make();
  }

  void noteCalls(Attribute attribute) {
    if (auto callee = dyn_cast<mlir::FlatSymbolRefAttr>(attribute);
        callee && reader.graph.hasFunction(callee.getValue()))
      reader.called.insert(callee.getValue());
    if (auto list = dyn_cast<mlir::ArrayAttr>(attribute))
      llvm::for_each(list, [&](Attribute element) { noteCalls(element); });
  }

  /// The tag is a name, or a name with attributes.
  void readTag(mlir::OperationState &call) {
    auto callee = dyn_cast_or_null<mlir::FlatSymbolRefAttr>(call.attributes.get("f"));
    if (!callee || !reader.graph.hasFunction(callee.getValue()))
      return;
    const auto tag = parse<wire::AttrValue>(reader.graph.function(callee.getValue()).implements);
    const StringRef name = tag.has_func() ? tag.func().name() : tag.s();
    mlir::NamedAttrList attributes;
    for (const wire::AttrEntry &entry : tag.func().attr())
      if (const Attribute value =
              convertAttribute(ops.getContext(), Bytes::own(entry.value().SerializeAsString()));
          value && !entry.key().empty())
        attributes.set(entry.key(), value);
    if (!name.empty())
      applyTag(call, callee, name, attributes.getDictionary(ops.getContext()));
  }

  void emitAsset(const GraphNode &node, State &state, StringRef path) {
    state.op = ops.create(mlir::NameLoc::get(ops.getStringAttr(node.name)),
                          ops.getStringAttr(cat("tf.", kAssetOp)), {}, ops.getNoneType(),
                          ops.getNamedAttr("path", ops.getStringAttr(path)));
    state.values = state.op->getResults();
  }

  void emit(const GraphNode &node, State &state) {
    if (&nodes == &reader.graph.nodes && reader.assets.contains(node.name))
      return emitAsset(node, state, reader.assets[node.name]);
    if (const auto spec = node.op == "PlaceholderWithDefault"
                              ? std::nullopt
                              : placeholderSpec(reader.graph, node)) {
      nn::addInput(function, {node.name.str(), nn::typeOf(ops.getContext(), *spec)});
      return feed(Edge(node.name), function.getArguments().back());
    }
    const bool isCall = reader.graph.hasFunction(node.op);
    mlir::OperationState op(mlir::NameLoc::get(ops.getStringAttr(node.name)),
                            cat("tf.", isCall ? "PartitionedCall" : node.op));
    nn::Values operands;
    for (const Edge &edge : node.inputs)
      if (!isBackEdge(node, edge))
        resolve(edge, operands);
    op.addOperands(operands);
    for (const auto &[name, bytes] : node.attributes) {
      if (name.empty() || (name.starts_with("_") && name != kGradientOverride))
        continue;
      if (const Attribute attribute = within(node.name, [&] { return convert(bytes); }))
        op.attributes.set(name, attribute);
    }
    if (const Operator *row = operators().find(node.op); !isCall && (!row || row->isPartial))
      op.attributes.set(nn::kSourceBytes,
                        ops.getStringAttr(standaloneNodeDef(node, operands.size())));
    if (isCall)
      op.attributes.set("f", mlir::FlatSymbolRefAttr::get(ops.getContext(), node.op));
    for (const mlir::NamedAttribute attribute : op.attributes)
      noteCalls(attribute.getValue());
    if (op.name.stripDialect().ends_with("PartitionedCall"))
      readTag(op);
    state.outputs = outputsOf(node, state);
    op.addTypes(state.outputs.types);
    typeDecodedResults(op);
    state.op = ops.create(op);
    state.values = state.op->getResults();
  }

  GraphReader &reader;
  Nodes &nodes;
  FuncOp function;
  mlir::OpBuilder ops;
  std::vector<State> states;
  llvm::DenseMap<std::pair<StringRef, unsigned>, Value> fed;
};

std::optional<Spec> placeholderSpec(const Graph &graph, const GraphNode &node) {
  if (node.op != "Placeholder" && node.op != "PlaceholderV2" && node.op != "PlaceholderWithDefault")
    return std::nullopt;
  Spec spec{dtypeOf(parse<wire::AttrValue>(node.attribute("dtype")).type())};
  if (const auto shape = parse<wire::AttrValue>(node.attribute("shape")); shape.has_shape())
    spec.shape = shapeOf(shape.shape());
  // Before version 22 an empty shape meant any shape. Version 0 is a graph written without one.
  if (graph.producer > 0 && graph.producer < 22 && spec.shape == Shape())
    spec.shape.reset();
  return spec;
}

GraphReader::GraphReader(Graph &graph, MLIRContext *context)
    : graph(graph), module(ModuleOp::create(mlir::UnknownLoc::get(context))) {
  context->loadDialect<TFDialect>();
}

FuncOp GraphReader::addEntryPoint(const EntryPoint &entry) {
  FuncOp function = nn::addFunction(*module, entry.key);
  Body body(*this, graph.nodes, function);
  for (const EntryPoint::Tensor &input : entry.inputs)
    body.feed(Edge(input.tensor),
              nn::addInput(function, {input.name, nn::typeOf(module->getContext(), input.spec)}));
  std::vector<Edge> results;
  std::vector<std::string> names;
  for (const EntryPoint::Tensor &output : entry.outputs) {
    results.emplace_back(output.tensor);
    names.push_back(output.name);
  }
  std::vector<Edge> effects(entry.targets.begin(), entry.targets.end());
  for (Edge &effect : effects)
    effect.isControl = true;
  const nn::Values values = body.build(results, effects);
  LATHE_REQUIRE(values.size() == names.size(), "the outputs ", quoteAll(names),
                " are not all tensors");
  nn::setOutputs(function, values, names);
  structureDataflow(function, body.extraEdges);
  return function;
}

mlir::OwningOpRef<ModuleOp> GraphReader::finish() {
  for (size_t i = 0; i < called.size(); ++i) {
    GraphFunction &source = graph.function(called[i]);
    FuncOp function = nn::addFunction(*module, called[i]);
    function.setPrivate();
    Body body(*this, source.nodes, function);
    for (const auto &argument : source.signature.input_arg())
      body.feed(Edge(argument.name()),
                function.front().addArgument(mlir::NoneType::get(module->getContext()),
                                             function.getLoc()));
    nn::setOutputs(function, body.build(source.results, source.effects));
    structureDataflow(function, body.extraEdges);
  }
  return std::move(module);
}

} // namespace lathe::tf
