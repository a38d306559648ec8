#include "Import/TensorFlow/Text/Syntax.h"

#include "mlir/AsmParser/AsmParser.h"

namespace lathe::tf {
namespace {

using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;

Type opaque(MLIRContext *context, StringRef dialect, StringRef text) {
  return mlir::OpaqueType::get(mlir::StringAttr::get(context, dialect), text);
}

Type controlType(MLIRContext *context) { return opaque(context, "tf_executor", "control"); }
Type tokenType(MLIRContext *context) { return opaque(context, "tf_executor", "token"); }

ParseResult resolveControls(OpAsmParser &parser, ArrayRef<OpAsmParser::UnresolvedOperand> operands,
                            OperationState &state) {
  return parser.resolveOperands(operands, controlType(parser.getContext()), state.operands);
}

/// The results of the op that has `region`: what its last op takes, if that ends it, or gives.
SmallVector<Type> resultsOf(mlir::Region &region) {
  if (region.empty() || region.front().empty())
    return {};
  Operation &last = region.front().back();
  const bool ends = last.getName().getDialectNamespace() == "tf_executor";
  return llvm::filter_to_vector(ends ? mlir::TypeRange(last.getOperands())
                                     : mlir::TypeRange(last.getResults()),
                                [](Type type) { return !isControl(type); });
}

ParseResult parseGraph(OpAsmParser &parser, OperationState &state) {
  if (parser.parseRegion(*state.addRegion()))
    return mlir::failure();
  state.addTypes(resultsOf(*state.regions[0]));
  return parser.parseOptionalAttrDict(state.attributes);
}

ParseResult parseIsland(OpAsmParser &parser, OperationState &state) {
  Operands controls;
  if (parser.parseOperandList(controls, OpAsmParser::Delimiter::OptionalParen) ||
      resolveControls(parser, controls, state))
    return mlir::failure();
  mlir::Region &region = *state.addRegion();
  if (mlir::succeeded(parser.parseOptionalKeyword("wraps"))) {
    mlir::Block &block = region.emplaceBlock();
    if (!parser.parseGenericOperation(&block, block.begin()))
      return mlir::failure();
  } else if (parser.parseRegion(region)) {
    return mlir::failure();
  }
  state.addTypes(resultsOf(region));
  state.addTypes(controlType(parser.getContext()));
  return parser.parseOptionalAttrDict(state.attributes);
}

ParseResult parseEnd(OpAsmParser &parser, OperationState &state) {
  Operands operands;
  SmallVector<Type> types;
  return mlir::failure(
      parser.parseOperandList(operands) || parser.parseOptionalAttrDict(state.attributes) ||
      (!operands.empty() && parser.parseColonTypeList(types)) ||
      parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands));
}

ParseResult parseTrigger(OpAsmParser &parser, OperationState &state) {
  Operands controls;
  state.addTypes(controlType(parser.getContext()));
  return mlir::failure(parser.parseOperandList(controls) ||
                       resolveControls(parser, controls, state) ||
                       parser.parseOptionalAttrDict(state.attributes));
}

ParseResult parseFrame(OpAsmParser &parser, OperationState &state) {
  std::string name;
  int64_t ignored = 0;
  if (parser.parseKeyword("frame") || parser.parseString(&name) ||
      (mlir::succeeded(parser.parseOptionalKeyword("parallel_iterations")) &&
       parser.parseInteger(ignored)))
    return mlir::failure();
  (void)parser.parseOptionalKeyword("constant");
  state.addAttribute("frame_name", parser.getBuilder().getStringAttr(name));
  return mlir::success();
}

/// The whole type of a dataflow op for which only the type of its data is written.
mlir::FunctionType expand(mlir::Builder &make, StringRef kind, Type data, size_t operands) {
  const Type control = controlType(make.getContext());
  const Type token = tokenType(make.getContext());
  if (kind == "Switch")
    return make.getFunctionType({data, mlir::RankedTensorType::get({}, make.getI1Type())},
                                {data, data, control});
  if (kind == "Merge")
    return make.getFunctionType(
        SmallVector<Type>(operands, data),
        {data, mlir::RankedTensorType::get({}, make.getI32Type()), control});
  if (kind == "NextIteration.Source")
    return make.getFunctionType({}, {data, token, control});
  if (kind == "NextIteration.Sink")
    return make.getFunctionType({token, data}, {});
  return make.getFunctionType(data, {data, control});
}

ParseResult parseDataflow(OpAsmParser &parser, OperationState &state) {
  const StringRef kind = state.name.stripDialect();
  Operands operands;
  SmallVector<Type> written;
  if (parser.parseOperandList(operands, OpAsmParser::Delimiter::OptionalSquare) ||
      parser.parseOperandList(operands) || (kind == "Enter" && parseFrame(parser, state)) ||
      parser.parseColonTypeList(written))
    return mlir::failure();
  auto type = dyn_cast<mlir::FunctionType>(written[0]);
  if (!type)
    type = expand(parser.getBuilder(), kind, written[0], operands.size());
  SmallVector<Type> inputs(type.getInputs());
  inputs.resize(operands.size(), controlType(parser.getContext()));
  state.addTypes(type.getResults());
  return mlir::failure(
      parser.resolveOperands(operands, inputs, parser.getNameLoc(), state.operands) ||
      parser.parseOptionalAttrDict(state.attributes));
}

class ExecutorDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExecutorDialect)

  explicit ExecutorDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<ExecutorDialect>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tf_executor"; }

  [[nodiscard]] std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override {
    name = name.split('.').second;
    if (name == "graph")
      return ParseOpHook(parseGraph);
    if (name == "island")
      return ParseOpHook(parseIsland);
    if (name == "fetch" || name == "yield")
      return ParseOpHook(parseEnd);
    return name == "ControlTrigger" ? ParseOpHook(parseTrigger) : ParseOpHook(parseDataflow);
  }
};

class SavedModelDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SavedModelDialect)

  explicit SavedModelDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<SavedModelDialect>()) {
    allowUnknownOperations();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tf_saved_model"; }
};

/// Its types and attributes become what they are when read from a GraphDef.
class TypeDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TypeDialect)

  explicit TypeDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<TypeDialect>()) {}
  static constexpr llvm::StringLiteral getDialectNamespace() { return "tf_type"; }

  Type parseType(mlir::DialectAsmParser &parser) const override {
    StringRef text = parser.getFullSymbolSpec();
    text.consume_back("ref");
    if (text == "string")
      return nn::StringType::get(getContext());
    for (const DType dtype : {DType::Bool, DType::I32, DType::I64})
      if (text == nameOf(dtype))
        return nn::typeOf(getContext(), dtype);
    if (text == "f32" || text == "f64" || text == "bfloat16")
      return nn::typeOf(getContext(), text == "f32"   ? DType::F32
                                      : text == "f64" ? DType::F64
                                                      : DType::BF16);
    return opaque(getContext(), getDialectNamespace(), text);
  }

  Attribute parseAttribute(mlir::DialectAsmParser &parser, Type) const override {
    StringRef text = parser.getFullSymbolSpec();
    if (text.consume_front("func<")) {
      mlir::FlatSymbolRefAttr function;
      if (parser.parseKeyword("func") || parser.parseLess() || parser.parseAttribute(function))
        return nullptr;
      return function;
    }
    if (!text.consume_front("shape<") || !text.consume_back(">") || text == "*")
      return parser.getBuilder().getUnitAttr();
    Shape sizes;
    for (const StringRef size : llvm::split(text, 'x'))
      if (!size.empty() && size.getAsInteger(10, sizes.emplace_back()))
        sizes.back() = -1;
    return parser.getBuilder().getDenseI64ArrayAttr(sizes);
  }
};

} // namespace

void loadTextDialects(MLIRContext *context) {
  context->loadDialect<ExecutorDialect, SavedModelDialect, TypeDialect>();
}

bool isControl(Type type) { return type == controlType(type.getContext()); }

bool isVariant(Type type) {
  auto tensor = dyn_cast<mlir::TensorType>(type);
  auto element = tensor ? dyn_cast<mlir::OpaqueType>(tensor.getElementType()) : nullptr;
  return element && element.getTypeData().starts_with("variant");
}

Type subtypeOf(Type type) {
  auto tensor = dyn_cast<mlir::TensorType>(type);
  auto element = tensor ? dyn_cast<mlir::OpaqueType>(tensor.getElementType()) : nullptr;
  StringRef text = element ? element.getTypeData().split('<').second : "";
  size_t read = 0;
  return text.consume_back(">") ? mlir::parseType(text, type.getContext(), &read) : nullptr;
}

} // namespace lathe::tf
