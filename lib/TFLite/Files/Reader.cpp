#include "NN/IR/Builder.h"
#include "NN/IR/Constants.h"
#include "NN/IR/Module.h"
#include "TFLite/Files/Options.h"
#include "TFLite/Files/Strings.h"
#include "TFLite/TFLite.h"

namespace lathe::tfl {
namespace {

StringRef textOf(const flatbuffers::String *text) {
  return text ? StringRef(text->data(), text->size()) : "";
}

Shape intsOf(const flatbuffers::Vector<int32_t> *ints) {
  return ints ? Shape(ints->begin(), ints->end()) : Shape();
}

template <typename T>
size_t countOf(const flatbuffers::Vector<T> *vector) {
  return vector ? vector->size() : 0;
}

template <typename T>
const T &element(const flatbuffers::Vector<flatbuffers::Offset<T>> *vector, int64_t index,
                 StringRef what) {
  LATHE_REQUIRE(index >= 0 && index < countOf(vector), "there is no ", what, " ", index);
  return *vector->Get(index);
}

/// The operator's name in the tfl dialect.
std::string nameOf(const wire::Model &model, const wire::Operator &stored) {
  const wire::OperatorCode &code =
      element(model.operator_codes(), stored.opcode_index(), "operator code");
  const int builtin = std::max<int>(code.builtin_code(), code.deprecated_builtin_code());
  if (const Operator *row = findOperator(builtin))
    return row->name.str();
  return code.custom_code() ? cat("custom.", textOf(code.custom_code())) : cat("builtin_", builtin);
}

class Reader {
public:
  Reader(MLIRContext *context, const Bytes &file)
      : file(file), module(ModuleOp::create(mlir::UnknownLoc::get(context))), ops(context),
        verifier(file.view.bytes_begin(),
                 std::min<size_t>(file.view.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1), 64,
                 UINT32_MAX) {}

  mlir::OwningOpRef<ModuleOp> read() {
    LATHE_REQUIRE(wire::VerifyModelBuffer(verifier), "it is damaged or cut short");
    model = wire::GetModel(file.view.data());
    LATHE_REQUIRE(model->version() == 3, "its format version is ", model->version(), ", not 3");
    LATHE_REQUIRE(countOf(model->subgraphs()) > 0, "it holds no graph");
    for (size_t i = 0; i < countOf(model->subgraphs()); ++i) {
      subgraphs.push_back(nn::addFunction(*module, cat("__subgraph", i)));
      subgraphs.back().setPrivate();
    }
    for (auto [function, source] : llvm::zip(subgraphs, *model->subgraphs()))
      readSubgraph(function, *source);
    for (size_t i = 0; i < countOf(model->signature_defs()); ++i)
      addSignature(model->signature_defs()->Get(i));
    if (countOf(model->signature_defs()) == 0)
      addSignature(nullptr);
    return std::move(module);
  }

private:
  Bytes bufferOf(const wire::Tensor &tensor) const {
    if (tensor.buffer() == 0)
      return {};
    const wire::Buffer &buffer = element(model->buffers(), tensor.buffer(), "buffer");
    if (buffer.offset() <= 1)
      return file.share({buffer.data() ? reinterpret_cast<const char *>(buffer.data()->data()) : "",
                         countOf(buffer.data())});
    const StringRef bytes = file.view.substr(buffer.offset(), buffer.size());
    LATHE_REQUIRE(bytes.size() == buffer.size(), "it is cut short");
    return file.share(bytes);
  }

  Type typeOf(const wire::Tensor &tensor, bool isConstant = false) {
    const StringRef name = textOf(tensor.name());
    LATHE_REQUIRE(!tensor.quantization() || countOf(tensor.quantization()->scale()) == 0,
                  "the tensor ", quote(name), " is quantized, which is not supported");
    LATHE_REQUIRE(!tensor.sparsity() && !tensor.is_variable() && !tensor.external_buffer(),
                  "the tensor ", quote(name),
                  " is sparse, variable or external, which is not supported");
    Shape shape = intsOf(countOf(tensor.shape_signature()) && !isConstant ? tensor.shape_signature()
                                                                          : tensor.shape());
    llvm::replace(shape, int64_t{-1}, kDynamic);
    return nn::typeOf(ops.getContext(), {dtypeOfTensorType(tensor.type()), shape});
  }

  Location locationOf(const wire::Tensor &tensor) {
    return mlir::NameLoc::get(ops.getStringAttr(textOf(tensor.name())));
  }

  /// A tensor that no operator has written yet must be a constant.
  Value valueOf(const wire::SubGraph &source, int64_t index) {
    if (index == -1)
      return ops.create(ops.getUnknownLoc(), ops.getStringAttr(kNoValue), {}, ops.getNoneType())
          ->getResult(0);
    const wire::Tensor &tensor = element(source.tensors(), index, "tensor");
    if (values[index])
      return values[index];
    const auto type = cast<mlir::ShapedType>(typeOf(tensor, true));
    const Bytes bytes = bufferOf(tensor);
    LATHE_REQUIRE(type.hasStaticShape() && (!bytes.view.empty() || type.getNumElements() == 0),
                  "the tensor ", quote(textOf(tensor.name())), " is read before it is written");
    return values[index] =
               nn::Builder(ops, locationOf(tensor))
                   .constant(nn::dtypeOf(type) == DType::String
                                 ? nn::toAttribute(type, unpackStrings(type.getShape(), bytes.view))
                                 : nn::toAttribute(type, bytes));
  }

  void readOperator(const wire::SubGraph &source, const wire::Operator &stored) {
    const std::string name = nameOf(*model, stored);
    const Operator *row = findOperator(name);
    mlir::OperationState op(ops.getUnknownLoc(), "tfl." + name);
    for (const int64_t input : intsOf(stored.inputs()))
      op.addOperands(valueOf(source, input));
    const Shape outputs = intsOf(stored.outputs());
    for (const int64_t output : outputs)
      op.addTypes(typeOf(element(source.tensors(), output, "tensor")));
    if (!outputs.empty())
      op.location = locationOf(element(source.tensors(), outputs[0], "tensor"));
    if (row)
      readOptions(*row,
                  stored.builtin_options_type() == row->optionsType ? stored.builtin_options()
                                                                    : nullptr,
                  verifier, subgraphs, op);
    for (auto [output, result] : llvm::zip(outputs, ops.create(op)->getResults()))
      values[output] = result;
  }

  void readSubgraph(FuncOp function, const wire::SubGraph &source) {
    ops.setInsertionPointToEnd(&function.front());
    values.assign(countOf(source.tensors()), Value());
    for (const int64_t input : intsOf(source.inputs())) {
      const wire::Tensor &tensor = element(source.tensors(), input, "tensor");
      values[input] = function.front().addArgument(typeOf(tensor), locationOf(tensor));
    }
    for (size_t i = 0; i < countOf(source.operators()); ++i)
      readOperator(source, *source.operators()->Get(i));
    nn::Values results;
    for (const int64_t output : intsOf(source.outputs())) {
      element(source.tensors(), output, "tensor");
      results.push_back(valueOf(source, output));
    }
    nn::setOutputs(function, results);
  }

  /// The names and the positions in `tensors` of a signature's inputs or outputs.
  static std::vector<std::pair<std::string, size_t>>
  portsOf(const wire::SubGraph &source, Dims tensors,
          const flatbuffers::Vector<flatbuffers::Offset<wire::TensorMap>> *named) {
    std::vector<std::pair<std::string, size_t>> ports;
    for (size_t i = 0; !named && i < tensors.size(); ++i)
      ports.emplace_back(textOf(source.tensors()->Get(tensors[i])->name()), i);
    for (size_t i = 0; i < countOf(named); ++i) {
      const size_t position = llvm::find(tensors, named->Get(i)->tensor_index()) - tensors.begin();
      LATHE_REQUIRE(position < tensors.size(),
                    "a signature names a tensor that is no input or output");
      ports.emplace_back(textOf(named->Get(i)->name()), position);
    }
    llvm::sort(ports, [](const auto &a, const auto &b) {
      return std::tie(a.second, a.first) < std::tie(b.second, b.first);
    });
    return ports;
  }

  /// A public function that calls the signature's subgraph, or the first if `signature` is null.
  void addSignature(const wire::SignatureDef *signature) {
    const uint32_t index = signature ? signature->subgraph_index() : 0;
    const wire::SubGraph &source = element(model->subgraphs(), index, "subgraph");
    const StringRef key = signature ? textOf(signature->signature_key()) : "";
    LATHE_REQUIRE(key.empty() || !module->lookupSymbol(key), "two signatures are named ",
                  quote(key));
    FuncOp function = nn::addFunction(*module, key.empty() ? nn::kDefaultSignature : key);
    FuncOp callee = subgraphs[index];
    nn::Values arguments(callee.getNumArguments());
    for (const auto &[name, position] :
         portsOf(source, intsOf(source.inputs()), signature ? signature->inputs() : nullptr))
      arguments[position] = nn::addInput(function, {name, callee.getArgumentTypes()[position]});
    LATHE_REQUIRE(!llvm::is_contained(arguments, Value()), "the signature ", quote(key),
                  " leaves out an input");
    ops.setInsertionPointToEnd(&function.front());
    auto call = mlir::func::CallOp::create(ops, function.getLoc(), callee, arguments);
    nn::Values results;
    std::vector<std::string> names;
    for (const auto &[name, position] :
         portsOf(source, intsOf(source.outputs()), signature ? signature->outputs() : nullptr)) {
      results.push_back(call.getResult(position));
      names.push_back(name);
    }
    nn::setOutputs(function, results, names);
  }

  const Bytes &file;
  mlir::OwningOpRef<ModuleOp> module;
  mlir::OpBuilder ops;
  flatbuffers::Verifier verifier;
  const wire::Model *model = nullptr;
  std::vector<FuncOp> subgraphs;
  /// The current subgraph's tensors.
  std::vector<Value> values;
};

/// LiteRT runs a CALL_ONCE's subgraph before all else, which is what an initializer is for.
void hoistInitializers(ModuleOp module) {
  llvm::SetVector<Attribute> callees;
  module.walk([&](Operation *op) {
    if (op->getName().getStringRef() != "tfl.call_once" || op->getNumResults() > 0)
      return;
    callees.insert(op->getAttr("init_subgraph_index"));
    op->erase();
  });
  for (const Attribute callee : callees) {
    mlir::OpBuilder ops(nn::ensureInitializer(module).front().getTerminator());
    mlir::func::CallOp::create(ops, module.getLoc(), cast<mlir::FlatSymbolRefAttr>(callee),
                               mlir::TypeRange());
  }
}

} // namespace

bool isTFLite(StringRef file) { return file.substr(4, 4) == wire::ModelIdentifier(); }

mlir::OwningOpRef<ModuleOp> readFile(MLIRContext *context, const Bytes &file) {
  context->loadDialect<TFLDialect>();
  mlir::OwningOpRef<ModuleOp> module = Reader(context, file).read();
  hoistInitializers(*module);
  return module;
}

std::map<std::string, int64_t> countOperators(const Bytes &file) {
  const wire::Model &model = *wire::GetModel(file.view.data());
  std::map<std::string, int64_t> counts;
  for (const wire::SubGraph *subgraph : *model.subgraphs())
    for (size_t i = 0; i < countOf(subgraph->operators()); ++i)
      ++counts[StringRef(nameOf(model, *subgraph->operators()->Get(i))).upper()];
  return counts;
}

} // namespace lathe::tfl
