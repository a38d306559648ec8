#include "Dialect/NN/Build/Builder.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/Files/Metadata.h"
#include "Target/LiteRT/Files/Options.h"
#include "Target/LiteRT/Files/Signatures.h"
#include "Target/LiteRT/Files/Tensors.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Names.h"

namespace lathe::tfl {
namespace {

/// The operator's name in the tfl dialect.
std::string nameOf(const wire::Model &model, const wire::Operator &stored) {
  const wire::OperatorCode &code =
      element(model.operator_codes(), stored.opcode_index(), "operator code");
  const int builtin = std::max<int>(code.builtin_code(), code.deprecated_builtin_code());
  if (const Operator *row = findOperator(builtin))
    return row->name.str();
  return builtin == kCustomCode ? cat("custom.", textOf(code.custom_code()))
                                : cat("builtin_", builtin);
}

/// Tables can be shared, so without a limit a small file could stand for billions of operators.
flatbuffers::Verifier verifierOf(StringRef file) {
  const auto size = static_cast<flatbuffers::uoffset_t>(
      std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  return {file.bytes_begin(), size, /*max_depth=*/64, /*max_tables=*/size};
}

class Reader {
public:
  Reader(MLIRContext *context, const Bytes &file)
      : file(file), module(ModuleOp::create(mlir::UnknownLoc::get(context))), ops(context),
        verifier(verifierOf(file.view)) {}

  mlir::OwningOpRef<ModuleOp> read() {
    LATHE_REQUIRE(wire::VerifyModelBuffer(verifier), "it is damaged or cut short");
    model = wire::GetModel(file.view.data());
    LATHE_REQUIRE(model->version() == 3, "its format version is ", model->version(), ", not 3");
    LATHE_REQUIRE(countOf(model->subgraphs()) > 0, "it holds no graph");
    for (size_t i = 0; i < countOf(model->subgraphs()); ++i) {
      subgraphs.push_back(nn::addFunction(*module, subgraphName(static_cast<int64_t>(i))));
      subgraphs.back().setPrivate();
    }
    for (auto [function, source] : llvm::zip(subgraphs, *model->subgraphs()))
      readSubgraph(function, *source);
    for (const StoredSignature &signature : storedSignaturesOf(*model))
      addSignature(signature);
    readMetadata(*model, file, *module);
    return std::move(module);
  }

private:
  [[nodiscard]] TensorReader tensorsOf(const wire::SubGraph &source) const {
    return {ops.getContext(), file, *model, source};
  }

  Location locationOf(const wire::Tensor &tensor) {
    return mlir::NameLoc::get(ops.getStringAttr(textOf(tensor.name())));
  }

  Value create(StringRef name, Location location, ValueRange operands, Type type,
               ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return ops.create(location, ops.getStringAttr(name), operands, type, attributes)->getResult(0);
  }

  /// A tensor that no operator has written yet must be a constant or a variable.
  Value valueOf(const wire::SubGraph &source, int64_t index) {
    if (index == -1)
      return create(kNoValue, ops.getUnknownLoc(), {}, ops.getNoneType());
    const wire::Tensor &tensor = element(source.tensors(), index, "tensor");
    if (values[index])
      return values[index];
    const Location location = locationOf(tensor);
    const TensorReader tensors = tensorsOf(source);
    const mlir::ShapedType type = tensors.storedTypeOf(tensor);
    if (tensor.is_variable()) {
      LATHE_REQUIRE(!starts.contains(index), "the variable tensor ", quote(textOf(tensor.name())),
                    " is an operator's result, which is supported only before one LSTM");
      variables.insert(index);
      const StringRef subgraph = cast<FuncOp>(ops.getBlock()->getParentOp()).getName();
      return create(kVariable, location, {}, type,
                    {{"key", ops.getStringAttr(cat(subgraph, ":", index))}});
    }
    const Value constant = nn::Builder(ops, location).constant(tensors.elementsOf(tensor, type));
    return values[index] = tensor.sparsity() ? create(kSparse, location, constant, type,
                                                      readSparsity(ops, *tensor.sparsity()))
                                             : constant;
  }

  Type resultTypeOf(const wire::SubGraph &source, const wire::Tensor &tensor,
                    const mlir::OperationState &op) {
    const StringRef name = op.name.getStringRef();
    // These kernels give their result the operands' storage, and old files rely on it.
    if (llvm::is_contained({"tfl.add", "tfl.sub", "tfl.mul"}, name) && !op.operands.empty() &&
        nn::isQuantized(op.operands.back()))
      return tensorsOf(source).typeOf(tensor, nn::dtypeOf(op.operands.back()));
    return declaredTypeOf(source, tensor, name.starts_with(kCustom));
  }

  /// Older writers leave has_rank out for scalars too, so it is trusted only in our own files.
  Type declaredTypeOf(const wire::SubGraph &source, const wire::Tensor &tensor,
                      bool mayLackRank = false) {
    const Type type = tensorsOf(source).typeOf(tensor);
    mayLackRank = mayLackRank || textOf(model->description()) == kWriterName;
    const bool isUnranked = mayLackRank && countOf(tensor.shape()) == 0 && !tensor.has_rank();
    return isUnranked ? nn::withShape(type, std::nullopt) : type;
  }

  /// Whether it is the MAXIMUM of Export/Lstm.h, and the first use of its variable tensor.
  bool startsState(const wire::SubGraph &source, const mlir::OperationState &op, Dims outputs) {
    if (op.name.getStringRef() != "tfl.maximum" || op.operands.size() != 2 || outputs.size() != 1 ||
        op.operands[0] != op.operands[1] || !nn::isConstant(op.operands[0]))
      return false;
    const wire::Tensor &tensor = element(source.tensors(), outputs[0], "tensor");
    return tensor.is_variable() && !variables.contains(outputs[0]) &&
           !starts.contains(outputs[0]) &&
           tensorsOf(source).storedTypeOf(tensor) == op.operands[0].getType();
  }

  void readOperator(const wire::SubGraph &source, const wire::Operator &stored) {
    const std::string name = nameOf(*model, stored);
    mlir::OperationState op(ops.getUnknownLoc(), "tfl." + name);
    // That operator has the places of its tensors compiled in.
    LATHE_REQUIRE(op.name.getStringRef() != cat(kCustom, "ethos-u"),
                  "it is Vela's output, which only an Ethos-U runs; give the model that Vela was "
                  "given, and run Vela last");
    for (auto [i, input] : llvm::enumerate(intsOf(stored.inputs()))) {
      const bool isState =
          op.name.getStringRef() == kSequenceLstm && llvm::is_contained(kLstmStates, i);
      const Value start =
          isState && starts.contains(input) ? std::exchange(starts[input], Value()) : Value();
      op.addOperands(start ? start : valueOf(source, input));
    }
    const Shape outputs = intsOf(stored.outputs());
    if (startsState(source, op, outputs)) {
      starts[outputs[0]] = op.operands[0];
      return;
    }
    for (const int64_t output : outputs) {
      const wire::Tensor &tensor = element(source.tensors(), output, "tensor");
      LATHE_REQUIRE(!tensor.is_variable(), "the variable tensor ", quote(textOf(tensor.name())),
                    " is an operator's result, which is not supported");
      op.addTypes(resultTypeOf(source, tensor, op));
    }
    if (!outputs.empty())
      op.location = locationOf(element(source.tensors(), outputs[0], "tensor"));

    if (const Operator *row = findOperator(name))
      readOptions(*row, stored, verifier, subgraphs, op);
    else
      op.addAttribute(kCustomOptions,
                      ops.getStringAttr(bytesAt(file, stored.custom_options(),
                                                stored.large_custom_options_offset(),
                                                stored.large_custom_options_size())
                                            .view));
    const int version = model->operator_codes()->Get(stored.opcode_index())->version();
    op.addAttribute(kVersion, ops.getI64IntegerAttr(version));
    SmallVector<Type> intermediates;
    for (const int64_t index : intsOf(stored.intermediates())) {
      const wire::Tensor &tensor = element(source.tensors(), index, "tensor");
      intermediates.push_back(tensorsOf(source).typeOf(tensor, DType::I16));
    }
    if (!intermediates.empty())
      op.addAttribute(kIntermediates, ops.getTypeArrayAttr(intermediates));
    for (auto [output, result] : llvm::zip(outputs, ops.create(op)->getResults()))
      values[output] = result;
  }

  void readSubgraph(FuncOp function, const wire::SubGraph &source) {
    ops.setInsertionPointToEnd(&function.front());
    values.assign(countOf(source.tensors()), Value());
    variables.clear();
    starts.clear();
    for (const int64_t input : intsOf(source.inputs())) {
      const wire::Tensor &tensor = element(source.tensors(), input, "tensor");
      LATHE_REQUIRE(!tensor.is_variable(), "the input ", quote(textOf(tensor.name())),
                    " is a variable tensor, which is not supported");
      values[input] =
          function.front().addArgument(declaredTypeOf(source, tensor), locationOf(tensor));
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

  /// A public function that calls the signature's subgraph.
  void addSignature(const StoredSignature &signature) {
    const StringRef key = signature.key;
    LATHE_REQUIRE(!module->lookupSymbol(key), "two signatures are named ", quote(key));
    FuncOp function = nn::addFunction(*module, key);
    FuncOp callee = subgraphs[signature.subgraph];
    nn::Values arguments(callee.getNumArguments());
    for (const auto &[name, position] : signature.inputs)
      arguments[position] = nn::addInput(function, {name, callee.getArgumentTypes()[position]});
    LATHE_REQUIRE(!llvm::is_contained(arguments, Value()), "the signature ", quote(key),
                  " leaves out an input");
    ops.setInsertionPointToEnd(&function.front());
    auto call = mlir::func::CallOp::create(ops, function.getLoc(), callee, arguments);
    nn::Values results;
    std::vector<std::string> names;
    for (const auto &[name, position] : signature.outputs) {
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
  /// Of those, the variable ones that have been read, and what others have been set to.
  llvm::DenseSet<int64_t> variables;
  llvm::DenseMap<int64_t, Value> starts;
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
