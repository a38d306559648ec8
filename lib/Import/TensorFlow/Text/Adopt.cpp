// Brings TensorFlow's MLIR into the form that the reader of GraphDefs gives.
#include "Import/TensorFlow/Text/Adopt.h"

#include "Dialect/NN/IR/Module.h"
#include "Import/TensorFlow/Dataflow.h"
#include "Import/TensorFlow/Lowering/Families.h"
#include "Import/TensorFlow/Text/Attributes.h"
#include "Import/TensorFlow/Text/Syntax.h"
#include "mlir/IR/Verifier.h"

namespace lathe::tf {
namespace {

Operation *create(mlir::OpBuilder &ops, Location location, StringRef name, ValueRange operands,
                  size_t results, ArrayRef<mlir::NamedAttribute> attributes = {}) {
  return ops.create(location, ops.getStringAttr(cat("tf.", name)), operands,
                    SmallVector<Type>(results, ops.getNoneType()), attributes);
}

/// Moves the nodes of a tf_executor.graph out of it, as plain ops.
class Flattener {
public:
  explicit Flattener(Operation *graph) : graph(graph), ops(graph) {}

  ExtraEdges run() {
    mlir::Block &nodes = blockOf(graph);
    for (Operation &node : llvm::drop_end(nodes))
      flatten(&node);
    for (const auto &[merge, source] : loopMerges) {
      LATHE_REQUIRE(sinks.contains(source), "a NextIteration.Source has no Sink");
      edges.backEdges[merge] = sinks[source];
    }
    for (auto [result, value] : llvm::zip(graph->getResults(), dataOf(&nodes.back())))
      result.replaceAllUsesWith(value);
    for (const Value fetched : nodes.back().getOperands())
      if (Operation *effect = producers.lookup(fetched))
        effects.push_back(effect);
    graph->dropAllDefinedValueUses();
    graph->erase();
    return std::move(edges);
  }

  /// The ops whose control edges are fetched.
  SmallVector<Operation *> effects;

private:
  static mlir::Block &blockOf(Operation *op) {
    LATHE_REQUIRE(op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() &&
                      !op->getRegion(0).front().empty(),
                  "a ", op->getName(), " is empty");
    return op->getRegion(0).front();
  }

  static bool isBackEdge(Value value) {
    return is(value.getDefiningOp(), "tf_executor.NextIteration.Source");
  }

  static SmallVector<Value> dataOf(Operation *op) {
    return llvm::filter_to_vector(op->getOperands(), [](Value value) {
      return !isControl(value.getType()) && !isBackEdge(value);
    });
  }

  void addControls(Operation *node, Operation *op) {
    for (const Value operand : node->getOperands())
      if (Operation *before = producers.lookup(operand))
        edges.controls[op].push_back(before);
  }

  void flatten(Operation *node) {
    const StringRef kind = node->getName().stripDialect();
    if (kind == "NextIteration.Source")
      return;
    nn::Values results;
    Operation *last = nullptr;
    if (kind == "island") {
      for (Operation &op : llvm::make_early_inc_range(blockOf(node))) {
        if (is(&op, "tf_executor.yield")) {
          results = ValueRange(op.getOperands());
          break;
        }
        op.moveBefore(graph);
        addControls(node, &op);
        if (last)
          edges.controls[&op].push_back(last);
        last = &op;
        results = ValueRange(op.getResults());
      }
    } else {
      const bool isSink = kind == "NextIteration.Sink";
      last = create(ops, node->getLoc(), isSink ? "NextIteration" : kind, dataOf(node),
                    std::max(node->getNumResults(), isSink ? 2U : 1U) - 1, node->getAttrs());
      addControls(node, last);
      results = ValueRange(last->getResults());
      for (const Value operand : llvm::make_filter_range(node->getOperands(), isBackEdge)) {
        if (isSink)
          sinks[operand.getDefiningOp()] = last;
        else
          loopMerges.emplace_back(last, operand.getDefiningOp());
      }
    }
    for (auto [result, value] : llvm::zip(node->getResults(), results))
      result.replaceAllUsesWith(value);
    if (node->getNumResults() > 0)
      producers[node->getResults().back()] = last;
  }

  Operation *graph;
  mlir::OpBuilder ops;
  ExtraEdges edges;
  /// The op behind each control edge.
  llvm::DenseMap<Value, Operation *> producers;
  llvm::DenseMap<Operation *, Operation *> sinks;
  SmallVector<std::pair<Operation *, Operation *>> loopMerges;
};

/// A whole GraphDef is printed as a function that takes and gives nothing. Its inputs are then the
/// placeholders, and its outputs the nodes that nothing reads.
void inferPorts(FuncOp function, const ExtraEdges &edges) {
  llvm::DenseSet<Operation *> awaited;
  for (const auto &[op, controls] : edges.controls)
    awaited.insert_range(controls);
  nn::Values outputs;
  std::vector<std::string> names;
  auto nameOf = [](Operation *op, StringRef stem, size_t number) {
    return nn::layerOf(op).starts_with("line ") ? cat(stem, number) : nn::layerOf(op).str();
  };
  for (Operation &op : llvm::drop_end(function.front())) {
    if (op.getNumResults() == 0)
      continue;
    if (is(&op, "tf.Placeholder"))
      op.getResult(0).replaceAllUsesWith(nn::addInput(
          function, {nameOf(&op, "arg", function.getNumArguments()), op.getResult(0).getType()}));
    else if (op.use_empty() && op.getNumOperands() > 0 && !awaited.contains(&op) &&
             !isDataflow(&op) && !isDataflow(op.getOperand(0).getDefiningOp(), "Switch")) {
      names.push_back(nameOf(&op, "result", outputs.size()));
      outputs.push_back(op.getResult(0));
    }
  }
  function.front().back().erase();
  nn::setOutputs(function, outputs, names);
}

/// Erases the ops of a graph that neither its results nor `effects` need.
void prune(FuncOp function, ArrayRef<Operation *> effects, const ExtraEdges &edges) {
  llvm::SetVector<Operation *> needed(effects.begin(), effects.end());
  needed.insert(&function.front().back());
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *op = needed[i];
    op->walk([&](Operation *inner) {
      for (const Value operand : inner->getOperands())
        if (Operation *source = operand.getDefiningOp())
          needed.insert(source);
    });
    needed.insert_range(edges.controls.lookup(op));
    if (Operation *next = edges.backEdges.lookup(op))
      needed.insert(next);
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (!needed.contains(&op))
      op.erase();
}

void requireValid(Operation *op) {
  LATHE_REQUIRE(mlir::succeeded(mlir::verify(op)), "a value is used before it is defined");
}

void adoptBody(FuncOp function) {
  const auto graphs =
      llvm::filter_to_vector(llvm::make_pointer_range(function.front()),
                             [](Operation *op) { return is(op, "tf_executor.graph"); });
  LATHE_REQUIRE(graphs.size() <= 1, quote(function.getName()), " holds more than one graph");
  if (graphs.empty())
    return structureDataflow(function, ExtraEdges());
  Flattener flattener(graphs[0]);
  const ExtraEdges edges = flattener.run();
  LATHE_REQUIRE(
      llvm::all_of(function.front(),
                   [](Operation &op) { return !llvm::is_contained(op.getOperands(), Value()); }),
      "a graph uses a control edge as a tensor");
  nn::updateFunctionType(function);
  requireValid(function);
  if (function.getName() == "main" && function.getNumArguments() + function.getNumResults() == 0)
    inferPorts(function, edges);
  prune(function, flattener.effects, edges);
  structureDataflow(function, edges);
}

std::string firstText(mlir::ArrayAttr texts) {
  auto text = texts && !texts.empty() ? dyn_cast<mlir::StringAttr>(texts[0]) : nullptr;
  return text ? text.str() : "";
}

/// Makes signatures and an initializer of the public functions, whose bodies stay where they are.
class Interface {
public:
  explicit Interface(ModuleOp module) : module(module), symbols(module) {}

  void run() {
    // The converter dumps each function alone around a pass that works on functions.
    if (auto functions = module.getOps<FuncOp>();
        llvm::hasSingleElement(functions) && !(*functions.begin()).isExternal())
      (*functions.begin()).setPublic();
    const SmallVector<FuncOp> exported = nn::signaturesOf(module);
    for (auto [i, function] : llvm::enumerate(exported)) {
      FuncOp body = function;
      std::string key =
          firstText(body->getAttrOfType<mlir::ArrayAttr>("tf_saved_model.exported_names"));
      if (key.empty())
        key = exported.size() == 1 ? StringRef(nn::kDefaultSignature) : body.getName();
      const auto name = mlir::StringAttr::get(module.getContext(), cat(body.getName(), " body"));
      LATHE_REQUIRE(mlir::succeeded(symbols.rename(body, name)), quote(key), " cannot be renamed");
      body.setPrivate();
      if (key.starts_with("__tf_saved_model_session_initializer"))
        initializers.push_back(body);
      else
        addSignature(body, key);
    }
    for (const FuncOp body : initializers) {
      mlir::OpBuilder ops(nn::ensureInitializer(module).front().getTerminator());
      callWith(ops, body, [&](unsigned) -> Value { fail("an initializer takes an input"); });
    }
  }

private:
  /// The name of an argument or a result, by the first convention that gives one.
  static std::string portName(FuncOp body, mlir::DictionaryAttr attributes, StringRef list,
                              unsigned position, std::string fallback) {
    if (attributes) {
      if (auto name = firstText(attributes.getAs<mlir::ArrayAttr>("tf_saved_model.index_path"));
          !name.empty())
        return name;
      if (auto name = attributes.getAs<mlir::StringAttr>("tf._user_specified_name"))
        return name.str();
    }
    SmallVector<StringRef> names;
    if (auto entry = body->getAttrOfType<mlir::DictionaryAttr>("tf.entry_function"))
      if (auto text = entry.getAs<mlir::StringAttr>(list))
        text.strref().split(names, ',', -1, false);
    return position < names.size() ? names[position].str() : std::move(fallback);
  }

  void addSignature(FuncOp body, StringRef key) {
    FuncOp function = nn::addFunction(module, key);
    mlir::OpBuilder ops(function.getBody());
    const std::vector<nn::Port> inputs = nn::inputsOf(body);
    const ValueRange results = callWith(ops, body, [&](unsigned i) {
      const std::string name = portName(body, body.getArgAttrDict(i), "inputs", i, inputs[i].name);
      LATHE_REQUIRE(nn::findDType(inputs[i].type), "the input ", quote(name), " has the type ",
                    inputs[i].type, ", which is not supported",
                    subtypeOf(inputs[i].type) ? "; the text does not hold a variable's value" : "");
      const bool isScalar = !isa<mlir::TensorType>(inputs[i].type);
      return nn::addInput(
          function, {name, isScalar ? nn::withShape(inputs[i].type, Shape()) : inputs[i].type});
    });
    std::vector<std::string> names = nn::namesOf(nn::outputsOf(body));
    for (auto [i, name] : llvm::enumerate(names))
      name = portName(body, body.getResultAttrDict(i), "outputs", i, name);
    nn::setOutputs(function, results, names);
  }

  ValueRange callWith(mlir::OpBuilder &ops, FuncOp body, function_ref<Value(unsigned)> input) {
    nn::Values arguments;
    for (unsigned i = 0; i < body.getNumArguments(); ++i) {
      auto bound = body.getArgAttrOfType<mlir::FlatSymbolRefAttr>(i, "tf_saved_model.bound_input");
      arguments.push_back(bound ? bind(ops, bound.getValue()) : input(i));
    }
    return create(ops, body.getLoc(), "PartitionedCall", arguments, body.getNumResults(),
                  {{"f", mlir::FlatSymbolRefAttr::get(body.getNameAttr())}})
        ->getResults();
  }

  /// A handle for a global tensor, which the initializer assigns its value.
  Value bind(mlir::OpBuilder &ops, StringRef name) {
    Operation *global = symbols.lookup(name);
    auto value = global ? global->getAttrOfType<mlir::ElementsAttr>("value") : nullptr;
    auto type = global ? global->getAttrOfType<mlir::TypeAttr>("type") : nullptr;
    LATHE_REQUIRE(value && type, "the text does not hold the value of ", quote(name));
    const Location location = mlir::NameLoc::get(ops.getStringAttr(name));
    auto handle = [&](mlir::OpBuilder &place) {
      Operation *op = create(place, location, "VarHandleOp", {}, 1);
      setSpec(op, type.getValue());
      return op->getResult(0);
    };
    if (bound.insert(global).second) {
      auto start = mlir::OpBuilder::atBlockBegin(&nn::ensureInitializer(module).front());
      const Value initial =
          create(start, location, "Const", {}, 1, {{"value", value}})->getResult(0);
      create(start, location, "AssignVariableOp", {handle(start), initial}, 0);
    }
    return handle(ops);
  }

  ModuleOp module;
  mlir::SymbolTable symbols;
  SmallVector<FuncOp> initializers;
  llvm::DenseSet<Operation *> bound;
};

} // namespace

mlir::OwningOpRef<ModuleOp> importText(ModuleOp module, nn::FindLowering find,
                                       const nn::Selection &selection) {
  for (FuncOp function : module.getOps<FuncOp>())
    if (function.getBody().hasOneBlock())
      adoptBody(function);
  Interface(module).run();
  module->setDiscardableAttrs(ArrayRef<mlir::NamedAttribute>());
  mlir::OwningOpRef<ModuleOp> imported = nn::importModule(module, find, selection);
  finishImport(*imported);
  return imported;
}

} // namespace lathe::tf
