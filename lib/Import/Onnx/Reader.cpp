// From an ONNX file to the onnx dialect. Subgraphs become regions, and functions are inlined, as
// their attributes may differ from call to call.
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"
#include "Import/Inlining.h"
#include "Import/Onnx/Onnx.h"
#include "Import/Onnx/Operators.h"
#include "Import/Onnx/Tensors.h"
#include "Import/Onnx/Wire.pb.h"
#include "Import/Protobuf.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::onnx {
namespace {

using proto::fieldOf;
using proto::fieldsOf;
using Opsets = llvm::StringMap<int64_t>;

StringRef plainDomain(StringRef domain) { return domain == "ai.onnx" ? "" : domain; }

Opsets opsetsOf(ArrayRef<StringRef> imports, Opsets known = {}) {
  for (const StringRef message : imports) {
    const auto opset = proto::parse<wire::Opset>(message);
    known[plainDomain(opset.domain())] = opset.version();
  }
  return known;
}

/// The name of a node or a function, with its domain.
std::string qualified(StringRef domain, StringRef name) {
  return plainDomain(domain).empty() ? name.str() : cat(domain, ".", name);
}

/// PyTorch lists the modules around a node as "['', 'layer1', 'layer1.0', 'conv2d']".
StringRef modulePathOf(StringRef node) {
  for (const StringRef entry : fieldsOf(node, wire::Node::kMetadataFieldNumber))
    if (const auto [key, list] = proto::entryOf(entry); key == "pkg.torch.onnx.name_scopes")
      return list.rsplit(", ").first.rsplit(", ").second.trim('\'');
  return "";
}

struct Scope {
  Scope *outer = nullptr;
  Opsets opsets;
  /// Within a function: the attributes of its call, and the layer's name.
  llvm::StringMap<StringRef> attributes;
  std::string prefix;
  llvm::StringMap<Value> values;
  llvm::StringMap<Type> types;

  Value find(StringRef name) const {
    for (const Scope *scope = this; scope; scope = scope->outer)
      if (const Value value = scope->values.lookup(name))
        return value;
    fail("nothing makes the tensor ", quote(name), " before it is used");
  }
};

class GraphReader {
public:
  GraphReader(MLIRContext *context, const ModelFile &file, const nn::Selection &selection)
      : tensors(context, file), ops(context), model(file.content.view) {
    for (const std::string &name :
         llvm::concat<const std::string>(selection.inputs, selection.outputs))
      cuts.insert(name);
    for (const StringRef function : fieldsOf(model, wire::Model::kFunctionsFieldNumber))
      functions[{qualified(fieldOf(function, wire::Function::kDomainFieldNumber),
                           fieldOf(function, wire::Function::kNameFieldNumber)),
                 fieldOf(function, wire::Function::kOverloadFieldNumber)}] = function;
  }

  mlir::OwningOpRef<ModuleOp> read() {
    const StringRef graph = fieldOf(model, wire::Model::kGraphFieldNumber);
    Scope scope{.opsets = opsetsOf(fieldsOf(model, wire::Model::kOpsetImportFieldNumber))};
    LATHE_REQUIRE(!graph.empty() && !scope.opsets.empty(),
                  "it has no graph or no opset, so it is damaged or cut short");
    const int64_t version = scope.opsets.contains("") ? scope.opsets[""] : kNewestOpset;
    LATHE_REQUIRE(version <= kNewestOpset, "its opset is ", version,
                  ", and the newest that is known is ", kNewestOpset, "; export it for that one");
    mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(ops.getUnknownLoc());
    FuncOp function = nn::addFunction(*module, nn::kDefaultSignature);
    ops.setInsertionPointToEnd(&function.front());
    const auto [results, names] = readGraph(graph, scope, [&](const nn::Port &input) {
      LATHE_REQUIRE(nn::findDType(input.type), "its input ", quote(input.name),
                    " is not a tensor of a supported dtype");
      return nn::addInput(function, input);
    });
    LATHE_REQUIRE(!results.empty(), "it has no outputs");
    nn::setOutputs(function, results, names);
    nn::eraseUnused(function, [&](Operation *op) { return !cuts.contains(nn::layerOf(op)); });
    return module;
  }

  TensorStore tensors;

private:
  Location named(const llvm::Twine &name) { return mlir::NameLoc::get(ops.getStringAttr(name)); }

  nn::Port portOf(StringRef message) {
    const auto info = proto::parse<wire::ValueInfo>(message);
    const auto &tensor = info.type().tensor_type();
    const std::optional<DType> dtype = findStoredDType(tensor.elem_type());
    if (!dtype || narrowBitsOf(tensor.elem_type()) != 0 || tensor.shape().dim_size() > kMaxRank)
      return {info.name(), ops.getNoneType()};
    Shape shape;
    for (const auto &dim : tensor.shape().dim())
      shape.push_back(dim.has_value() && dim.value() >= 0 ? dim.value() : kDynamic);
    return {info.name(),
            nn::typeOf(ops.getContext(),
                       {*dtype, tensor.has_shape() ? std::optional(shape) : std::nullopt})};
  }

  void addConstant(Scope &scope, StringRef name, function_ref<StoredTensor()> read) {
    const StoredTensor stored = within(cat("the tensor ", quote(name)), read);
    const Value value =
        nn::ConstantOp::create(ops, named(name), stored.elements.getType(), stored.elements);
    narrowBits[scope.values[name] = value] = stored.narrowBits;
  }

  std::pair<nn::Values, std::vector<std::string>>
  readGraph(StringRef graph, Scope &scope, function_ref<Value(const nn::Port &)> addInput) {
    using Graph = wire::Graph;
    constexpr int kName = wire::Tensor::kNameFieldNumber;
    for (const StringRef tensor : fieldsOf(graph, Graph::kInitializerFieldNumber))
      addConstant(scope, fieldOf(tensor, kName), [&] { return tensors.read(tensor); });
    for (const StringRef tensor : fieldsOf(graph, Graph::kSparseInitializerFieldNumber))
      addConstant(scope, fieldOf(fieldOf(tensor, wire::SparseTensor::kValuesFieldNumber), kName),
                  [&] { return tensors.readSparse(tensor); });
    for (const StringRef input : fieldsOf(graph, Graph::kInputFieldNumber))
      if (const nn::Port port = portOf(input); !scope.values.contains(port.name))
        scope.values[port.name] = addInput(port);
    for (const StringRef info : fieldsOf(graph, Graph::kValueInfoFieldNumber)) {
      const nn::Port port = portOf(info);
      scope.types[port.name] = port.type;
    }
    for (const StringRef node : fieldsOf(graph, Graph::kNodeFieldNumber))
      readNode(node, scope);
    std::pair<nn::Values, std::vector<std::string>> outputs;
    for (const StringRef output : fieldsOf(graph, Graph::kOutputFieldNumber)) {
      const Value value = scope.find(outputs.second.emplace_back(portOf(output).name));
      outputs.first.push_back(scope.outer ? value
                                          : create(kOutput, named(outputs.second.back()), value,
                                                   narrowBits.lookup(value)));
    }
    return outputs;
  }

  Value create(StringRef name, Location location, ValueRange operands, int bits = 0) {
    mlir::OperationState state(location, cat("onnx.", name), operands, ops.getNoneType());
    if (bits != 0)
      state.addAttribute(kNarrowBits, ops.getI64IntegerAttr(bits));
    return ops.create(state)->getResult(0);
  }

  void readRegion(StringRef graph, Scope &outer, mlir::Region &region) {
    const mlir::OpBuilder::InsertionGuard guard(ops);
    mlir::Block *block = ops.createBlock(&region);
    Scope scope{&outer, outer.opsets, outer.attributes, outer.prefix};
    const nn::Values results = readGraph(graph, scope, [&](const nn::Port &input) -> Value {
                                 return block->addArgument(input.type, ops.getUnknownLoc());
                               }).first;
    nn::YieldOp::create(ops, ops.getUnknownLoc(), results);
  }

  /// By name, with those that refer to a function's own replaced, or left out if it lacks them.
  static llvm::MapVector<StringRef, StringRef> attributesOf(StringRef node, const Scope &scope) {
    llvm::MapVector<StringRef, StringRef> all;
    for (StringRef attribute : fieldsOf(node, wire::Node::kAttributeFieldNumber)) {
      const StringRef name = fieldOf(attribute, wire::Attribute::kNameFieldNumber);
      if (const StringRef reference = fieldOf(attribute, wire::Attribute::kReferenceFieldNumber);
          !reference.empty())
        attribute = scope.attributes.lookup(reference);
      if (!attribute.empty() && !name.empty())
        all[name] = attribute;
    }
    return all;
  }

  void addAttribute(mlir::OperationState &state, StringRef name, StringRef message, Scope &scope) {
    using Wire = wire::Attribute;
    const auto parsed = proto::parse<Wire>(
        proto::withoutFields(message, {Wire::kTensorFieldNumber, Wire::kGraphFieldNumber}));
    auto set = [&](Attribute value) { state.attributes.set(name, value); };
    switch (parsed.kind()) {
    case Wire::FLOAT:
      return set(ops.getF64FloatAttr(parsed.f()));
    case Wire::INT:
      return set(ops.getI64IntegerAttr(parsed.i()));
    case Wire::STRING:
      return set(ops.getStringAttr(parsed.s()));
    case Wire::FLOATS:
      return set(ops.getDenseF32ArrayAttr(llvm::to_vector(parsed.floats())));
    case Wire::INTS:
      return set(ops.getDenseI64ArrayAttr(llvm::to_vector(parsed.ints())));
    case Wire::STRINGS:
      return set(ops.getStrArrayAttr(llvm::to_vector_of<StringRef>(parsed.strings())));
    case Wire::TENSOR: {
      const StoredTensor stored = tensors.read(fieldOf(message, Wire::kTensorFieldNumber));
      state.attributes.set(kNarrowBits, ops.getI64IntegerAttr(stored.narrowBits));
      return set(stored.elements);
    }
    case Wire::SPARSE_TENSOR:
      return set(tensors.readSparse(fieldOf(message, Wire::kSparseTensorFieldNumber)).elements);
    case Wire::GRAPH:
      set(ops.getI64IntegerAttr(std::ssize(state.regions)));
      return readRegion(fieldOf(message, Wire::kGraphFieldNumber), scope, *state.addRegion());
    default:
      return set(ops.getUnitAttr());
    }
  }

  nn::Values inlineFunction(StringRef function, Scope inner, ValueRange operands) {
    using Function = wire::Function;
    inner.opsets = opsetsOf(fieldsOf(function, Function::kOpsetImportFieldNumber), inner.opsets);
    for (const StringRef usual : fieldsOf(function, Function::kDefaultAttributeFieldNumber))
      inner.attributes.try_emplace(fieldOf(usual, wire::Attribute::kNameFieldNumber), usual);
    for (auto [i, name] : llvm::enumerate(fieldsOf(function, Function::kInputFieldNumber)))
      inner.values[name] =
          i < operands.size() ? operands[i] : create(kAbsent, ops.getUnknownLoc(), {});
    for (const StringRef node : fieldsOf(function, Function::kNodeFieldNumber))
      readNode(node, inner);
    nn::Values results;
    for (const StringRef name : fieldsOf(function, Function::kOutputFieldNumber))
      results.push_back(inner.find(name));
    return results;
  }

  Operation *addOp(mlir::OperationState &state, StringRef node, Scope &scope) {
    int64_t bits = 0;
    for (const Value operand : state.operands)
      bits = std::max<int64_t>(bits, narrowBits.lookup(operand));
    state.attributes.set(kNarrowBits, ops.getI64IntegerAttr(bits));
    for (const auto &[name, attribute] : attributesOf(node, scope))
      addAttribute(state, name, attribute, scope);
    state.attributes.set(kOpset, ops.getI64IntegerAttr(scope.opsets.lookup("")));
    Operation *op = ops.create(state);
    const StringRef name = op->getName().stripDialect();
    auto number = [&](StringRef key) {
      const auto found = op->getAttrOfType<mlir::IntegerAttr>(key);
      return found ? found.getInt() : 0;
    };
    if (op->getNumResults() == 1 && !name.contains("Dequantize") &&
        !name.contains("BlockQuantized"))
      narrowBits[op->getResult(0)] =
          std::max<int>(name == "Cast" ? 0 : static_cast<int>(number(kNarrowBits)),
                        narrowBitsOf(number("output_dtype")));
    return op;
  }

  void readNode(StringRef node, Scope &scope) {
    using Node = wire::Node;
    LATHE_REQUIRE(depth < nn::kMaxNesting, "its functions and subgraphs nest more than ",
                  nn::kMaxNesting, " deep, or one calls itself");
    LATHE_REQUIRE(++nodes <= kMostNodes, "it has more than ", kMostNodes, " nodes");
    const llvm::SaveAndRestore deeper(depth, depth + 1);
    const std::string type =
        qualified(fieldOf(node, Node::kDomainFieldNumber), fieldOf(node, Node::kOpTypeFieldNumber));
    SmallVector<StringRef> outputs = fieldsOf(node, Node::kOutputFieldNumber);
    while (!outputs.empty() && outputs.back().empty())
      outputs.pop_back();
    LATHE_REQUIRE(!type.empty() && !outputs.empty(), "a node has no type or no output");
    const StringRef given = fieldOf(node, Node::kNameFieldNumber);
    const StringRef own = given.empty() ? outputs[0] : given;
    const StringRef path = modulePathOf(node);
    const std::string layer = cat(scope.prefix, path, path.empty() ? "" : "/", own);

    mlir::OperationState state(named(layer), cat("onnx.", type));
    for (const StringRef input : fieldsOf(node, Node::kInputFieldNumber))
      state.operands.push_back(input.empty() ? create(kAbsent, ops.getUnknownLoc(), {})
                                             : scope.find(input));
    nn::Values results;
    if (const auto function = functions.find({type, fieldOf(node, Node::kOverloadFieldNumber)});
        function != functions.end()) {
      Scope inner{.opsets = scope.opsets, .prefix = cat(StringRef(layer).take_back(200), "/")};
      for (const auto &[name, attribute] : attributesOf(node, scope))
        inner.attributes[name] = attribute;
      results = inlineFunction(function->second, std::move(inner), state.operands);
      LATHE_REQUIRE(results.size() >= outputs.size(), "the function ", quote(type),
                    " has too few outputs");
    } else {
      for (const StringRef output : outputs)
        state.types.push_back(scope.types.contains(output) ? scope.types[output]
                                                           : ops.getNoneType());
      results = ValueRange(addOp(state, node, scope)->getResults());
    }
    // A model may be cut at a tensor's name as well as at a node's.
    for (auto [output, result] : llvm::zip(outputs, results))
      scope.values[output] = cuts.contains(output) && output != layer && depth == 1
                                 ? create("Identity", named(output), result)
                                 : result;
  }

  static constexpr size_t kMostNodes = 1'000'000;

  mlir::OpBuilder ops;
  StringRef model;
  llvm::StringSet<> cuts;
  std::map<std::pair<std::string, StringRef>, StringRef> functions;
  llvm::DenseMap<Value, int> narrowBits;
  size_t depth = 0;
  size_t nodes = 0;
};

/// The first field is the version of the format, from 3 on; a SavedModel has 1 there.
bool isOnnx(const ModelFile &file) {
  const StringRef bytes = file.content.view;
  return bytes.size() >= 2 && bytes[0] == 0x08 && bytes[1] >= 3 && !file.isInFolder;
}

} // namespace

Reader reader() {
  return {"ONNX", isOnnx,
          [](MLIRContext *context, const ModelFile &file, const nn::Selection &selection,
             LoadedModel &model) {
            GraphReader graph(context, file, selection);
            model.module = nn::importModule(*graph.read(), findLowering, selection);
            model.bytes += graph.tensors.externalBytes();
          }};
}

} // namespace lathe::onnx
