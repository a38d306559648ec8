// StableHLO's custom syntax. Nearly every op reads `operands, key = value, WORD {attributes} :
// types`, so one grammar takes them all. Lists become flat arrays; the later parts of `[..] x [..]
// -> [..]` go under "key.1" and "key.2"; bare words, strings and symbols go under "word0",
// "word1"...
#include "Target/StableHLO/StableHLO.h"
#include "mlir/IR/DialectImplementation.h"

namespace lathe::hlo {
namespace {

using mlir::AsmParser;
using mlir::failed;
using mlir::failure;
using mlir::NamedAttrList;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::succeeded;
using mlir::success;
using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;

/// After its '['. In a convolution's layout, b and o are -1, and f and i are -2. A slice's
/// `start:limit:stride` gives three numbers.
ParseResult parseList(AsmParser &parser, Shape &elements, int depth = 0) {
  while (failed(parser.parseOptionalRSquare())) {
    StringRef word;
    if (depth < 2 && succeeded(parser.parseOptionalLSquare())) {
      if (parseList(parser, elements, depth + 1))
        return failure();
    } else if (succeeded(parser.parseOptionalKeyword(&word))) {
      elements.push_back(word == "b" || word == "o"   ? -1
                         : word == "f" || word == "i" ? -2
                                                      : word == "true");
    } else if (parser.parseInteger(elements.emplace_back())) {
      return failure();
    } else if (succeeded(parser.parseOptionalColon())) {
      if (parser.parseInteger(elements.emplace_back()))
        return failure();
      elements.push_back(1);
      if (succeeded(parser.parseOptionalColon()) && parser.parseInteger(elements.back()))
        return failure();
    }
    (void)parser.parseOptionalComma();
  }
  return success();
}

ParseResult parseLists(AsmParser &parser, StringRef key, NamedAttrList &attributes) {
  for (int part = 0;; ++part) {
    Shape elements;
    if (parseList(parser, elements))
      return failure();
    attributes.set(part == 0 ? key.str() : cat(key, ".", part),
                   parser.getBuilder().getDenseI64ArrayAttr(elements));
    if (failed(parser.parseOptionalKeyword("x")) && failed(parser.parseOptionalArrow()))
      return success();
    if (parser.parseLSquare())
      return failure();
  }
}

ParseResult parseFields(AsmParser &parser, NamedAttrList &attributes, bool nested = false);

ParseResult parseValue(AsmParser &parser, StringRef key, NamedAttrList &attributes, bool nested) {
  if (succeeded(parser.parseOptionalLSquare()))
    return parseLists(parser, key, attributes);
  if (!nested && succeeded(parser.parseOptionalLBrace()))
    return failure(parseFields(parser, attributes, true) || parser.parseRBrace());
  if (!nested && succeeded(parser.parseOptionalLess()))
    return failure(parseFields(parser, attributes, true) || parser.parseGreater());
  if (StringRef word; succeeded(parser.parseOptionalKeyword(&word))) {
    attributes.set(key, parser.getBuilder().getStringAttr(word));
    return success();
  }
  int64_t number = 0;
  if (parser.parseInteger(number))
    return failure();
  attributes.set(key, parser.getBuilder().getI64IntegerAttr(number));
  return success();
}

/// key = value, key = value...
ParseResult parseFields(AsmParser &parser, NamedAttrList &attributes, bool nested) {
  for (StringRef key; succeeded(parser.parseOptionalKeyword(&key));
       (void)parser.parseOptionalComma())
    if (parser.parseEqual() || parseValue(parser, key, attributes, nested))
      return failure();
  return success();
}

/// Everything between an op's name and its attribute dictionary.
ParseResult parseItems(OpAsmParser &parser, Operands &operands, NamedAttrList &attributes) {
  int words = 0;
  auto addWord = [&](StringRef word) {
    attributes.set(cat("word", words++), parser.getBuilder().getStringAttr(word));
  };
  while (true) {
    OpAsmParser::UnresolvedOperand operand;
    StringRef word;
    std::string text;
    mlir::StringAttr symbol;
    if (const auto parsed = parser.parseOptionalOperand(operand); parsed.has_value()) {
      if (failed(*parsed))
        return failure();
      operands.push_back(operand);
    } else if (succeeded(parser.parseOptionalKeyword(&word))) {
      if (failed(parser.parseOptionalEqual()))
        addWord(word);
      else if (parseValue(parser, word, attributes, false))
        return failure();
    } else if (succeeded(parser.parseOptionalString(&text)) ||
               succeeded(parser.parseOptionalSymbolName(symbol))) {
      addWord(symbol ? symbol.getValue() : StringRef(text));
    } else if (succeeded(parser.parseOptionalLSquare())) {
      if (parseLists(parser, "ranges", attributes))
        return failure();
    } else if (failed(parser.parseOptionalComma()) && failed(parser.parseOptionalLParen()) &&
               failed(parser.parseOptionalRParen())) {
      return success();
    }
  }
}

/// `: (operands) -> results`, `: operand -> result`, or a list in which the last type repeats.
ParseResult parseTypes(OpAsmParser &parser, const Operands &operands, OperationState &op) {
  SmallVector<Type> types;
  if (failed(parser.parseOptionalColon()))
    return operands.empty() ? success() : parser.parseColon();
  if (parser.parseTypeList(types))
    return failure();
  const StringRef name = op.name.stripDialect();
  if (auto function = dyn_cast<mlir::FunctionType>(types[0])) {
    types = llvm::to_vector(function.getInputs());
    op.addTypes(function.getResults());
  } else if (succeeded(parser.parseOptionalArrow())) {
    SmallVector<Type> results;
    if (succeeded(parser.parseOptionalLParen())
            ? parser.parseTypeList(results) || parser.parseRParen()
            : bool(parser.parseType(results.emplace_back())))
      return failure();
    op.addTypes(results);
  } else if (name == "while" || name == "optimization_barrier") {
    op.addTypes(types);
  } else if (name != "return") {
    op.addTypes(types.back());
    if (auto tuple = dyn_cast<mlir::TupleType>(types[0]); tuple && name == "tuple")
      return parser.resolveOperands(operands, tuple.getTypes(), parser.getNameLoc(), op.operands);
    if (name == "complex" && nn::findDType(types[0]))
      types[0] = nn::typeOf(parser.getContext(),
                            {realOf(nn::dtypeOf(types[0])), nn::specOf(types[0]).shape});
    types.resize(operands.size(), Type(types.back()));
  }
  return parser.resolveOperands(operands, types, parser.getNameLoc(), op.operands);
}

/// `(%argument = %initial, ...) : types cond {...} do {...}`
ParseResult parseWhile(OpAsmParser &parser, OperationState &op) {
  SmallVector<OpAsmParser::Argument> arguments;
  Operands operands;
  if (parser.parseAssignmentList(arguments, operands) || parseTypes(parser, operands, op) ||
      parser.parseOptionalAttrDictWithKeyword(op.attributes))
    return failure();
  for (auto [argument, operand] : llvm::zip(arguments, op.operands))
    argument.type = operand.getType();
  return failure(parser.parseKeyword("cond") || parser.parseRegion(*op.addRegion(), arguments) ||
                 parser.parseKeyword("do") || parser.parseRegion(*op.addRegion(), arguments));
}

/// `(%x init: %start), ... [applies OP] across dimensions = [..] : types [reducer(..) (..) {...}]`
ParseResult parseReduce(OpAsmParser &parser, OperationState &op) {
  Operands operands;
  Operands initial;
  for (; succeeded(parser.parseOptionalLParen()); (void)parser.parseOptionalComma())
    if (parser.parseOperand(operands.emplace_back()) || parser.parseKeyword("init") ||
        parser.parseColon() || parser.parseOperand(initial.emplace_back()) || parser.parseRParen())
      return failure();
  operands.append(initial);
  StringRef applied;
  if ((succeeded(parser.parseOptionalKeyword("applies")) && parser.parseKeyword(&applied)) ||
      parser.parseKeyword("across") || parseFields(parser, op.attributes) ||
      parser.parseOptionalAttrDict(op.attributes) || parseTypes(parser, operands, op) ||
      operands.empty())
    return failure();
  mlir::Region &body = *op.addRegion();
  if (applied.empty()) {
    SmallVector<OpAsmParser::Argument> arguments(operands.size());
    if (parser.parseKeyword("reducer"))
      return failure();
    for (size_t i = 0; i < initial.size(); ++i)
      if (parser.parseLParen() || parser.parseArgument(arguments[i], true) || parser.parseComma() ||
          parser.parseArgument(arguments[initial.size() + i], true) || parser.parseRParen())
        return failure();
    return parser.parseRegion(body, arguments);
  }
  mlir::OpBuilder ops(parser.getContext());
  const Type scalar = op.operands.back().getType();
  const Location location = parser.getEncodedSourceLoc(parser.getNameLoc());
  mlir::Block *block = ops.createBlock(&body, {}, {scalar, scalar}, {location, location});
  Operation *combine =
      ops.create(location, ops.getStringAttr(applied), block->getArguments(), scalar);
  ops.create(location, ops.getStringAttr("stablehlo.return"), combine->getResults());
  return success();
}

ParseResult parseConstant(OpAsmParser &parser, OperationState &op) {
  mlir::ElementsAttr value;
  // A quantized one has a type besides that of its stored numbers.
  if (succeeded(parser.parseOptionalLParen())) {
    const bool isBracketed = !parser.parseRParen() && succeeded(parser.parseOptionalLess());
    return failure(parser.parseOptionalAttrDict(op.attributes) ||
                   (isBracketed && parser.parseGreater()) || parseTypes(parser, {}, op));
  }
  if (parser.parseOptionalAttrDict(op.attributes) ||
      parser.parseAttribute(value, "value", op.attributes))
    return failure();
  op.addTypes(value.getType());
  return success();
}

ParseResult parseOp(OpAsmParser &parser, OperationState &op) {
  const StringRef name = op.name.stripDialect();
  if (name == "while")
    return parseWhile(parser, op);
  if (name == "reduce")
    return parseReduce(parser, op);
  if (name == "constant")
    return parseConstant(parser, op);
  Operands operands;
  // A return of nothing is followed by its location or by the end of its region.
  if (name == "return")
    return failure(parser.parseOperandList(operands) || parseTypes(parser, operands, op));
  return failure(parseItems(parser, operands, op.attributes) ||
                 parser.parseOptionalAttrDict(op.attributes) || parseTypes(parser, operands, op));
}

template <typename Self>
class HloDialect : public mlir::Dialect {
public:
  explicit HloDialect(MLIRContext *context)
      : Dialect(Self::getDialectNamespace(), context, mlir::TypeID::get<Self>()) {
    allowUnknownOperations();
  }

  [[nodiscard]] std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    static constexpr auto kParse = [](OpAsmParser &parser, OperationState &op) {
      return parseOp(parser, op);
    };
    return ParseOpHook(kParse);
  }

  /// `#stablehlo<kind WORD>` is the word; `#stablehlo.kind<fields>` is a dictionary.
  Attribute parseAttribute(mlir::DialectAsmParser &parser, Type) const override {
    StringRef word;
    if (parser.parseKeyword(&word))
      return {};
    if (failed(parser.parseOptionalLess()))
      return parser.parseKeyword(&word) ? nullptr : parser.getBuilder().getStringAttr(word);
    NamedAttrList fields;
    if (word == "conv" || word == "gather" || word == "scatter" || word == "dot") {
      if (succeeded(parser.parseOptionalLSquare()) ? parseLists(parser, "dim_numbers", fields)
                                                   : parseFields(parser, fields))
        return {};
      return parser.parseGreater() ? nullptr : fields.getDictionary(getContext());
    }
    return parser.getBuilder().getUnitAttr();
  }
};

#define LATHE_HLO_DIALECT(Class, name)                                                             \
  struct Class : HloDialect<Class> {                                                               \
    MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Class)                                            \
    using HloDialect::HloDialect;                                                                  \
    static constexpr llvm::StringLiteral getDialectNamespace() { return name; }                    \
  }
LATHE_HLO_DIALECT(StableDialect, "stablehlo");
LATHE_HLO_DIALECT(OlderDialect, "mhlo");
LATHE_HLO_DIALECT(ClientDialect, "chlo");

} // namespace

void registerDialects(mlir::DialectRegistry &registry) {
  registry.insert<StableDialect, OlderDialect, ClientDialect>();
}

} // namespace lathe::hlo
