#include "Target/LiteRT/Operators.h"
#include "Target/LiteRT/Text/Text.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"

namespace lathe::tfl {
namespace {

using mlir::failure;
using mlir::OpAsmParser;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::succeeded;
using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;

/// `%a, %b {options} : type`, or the generic form without the quotes around the name.
ParseResult parseBuiltin(OpAsmParser &parser, OperationState &op) {
  Operands operands;
  if (succeeded(parser.parseOptionalLParen()))
    return failure(parser.parseOperandList(operands) || parser.parseRParen() ||
                   parser.parseGenericOperationAfterOpName(op, operands));
  Type type;
  return failure(parser.parseOperandList(operands) || parser.parseOptionalAttrDict(op.attributes) ||
                 parser.parseColonType(type) ||
                 parser.resolveOperands(operands, type, op.operands) ||
                 parser.addTypeToList(type, op.types));
}

/// `(%controls) controls "op"(...)`, or with a region in the place of the op.
ParseResult parseControlNode(OpAsmParser &parser, OperationState &op) {
  mlir::OpBuilder ops(parser.getContext());
  const Type control = mlir::OpaqueType::get(ops.getStringAttr("tfl"), "control");
  Operands controls;
  if (parser.parseOperandList(controls, OpAsmParser::Delimiter::OptionalParen) ||
      parser.resolveOperands(controls, control, op.operands))
    return failure();
  mlir::Region &body = *op.addRegion();
  if (succeeded(parser.parseOptionalKeyword("controls"))) {
    mlir::Block *block = ops.createBlock(&body);
    Operation *inner = parser.parseGenericOperation(block, block->begin());
    if (!inner)
      return failure();
    ops.create(inner->getLoc(), ops.getStringAttr("tfl.yield"), inner->getResults());
  } else if (parser.parseRegion(body)) {
    return failure();
  }
  if (!body.empty() && !body.front().empty())
    op.addTypes(body.front().back().getOperandTypes());
  op.addTypes(control);
  return parser.parseOptionalAttrDict(op.attributes);
}

ParseResult parseConstant(OpAsmParser &parser, OperationState &op) {
  mlir::TypedAttr value;
  return failure(parser.parseOptionalAttrDict(op.attributes) ||
                 parser.parseAttribute(value, "value", op.attributes) ||
                 parser.addTypeToList(value.getType(), op.types));
}

/// Stands in for MLIR's own, which is large, and takes neither strings nor quantized numbers.
class ArithDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ArithDialect)

  explicit ArithDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<ArithDialect>()) {
    allowUnknownOperations();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return "arith"; }

  [[nodiscard]] std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override {
    return name == "arith.constant" ? ParseOpHook(parseConstant) : ParseOpHook(parseBuiltin);
  }
};

} // namespace

std::optional<mlir::Dialect::ParseOpHook> TFLDialect::getParseOperationHook(StringRef name) const {
  return name == "tfl.control_node" ? ParseOpHook(parseControlNode) : ParseOpHook(parseBuiltin);
}

/// `#tfl<const_bytes : "0x...">` is its bytes, and `#tfl<kind WORD>` is the word.
Attribute TFLDialect::parseAttribute(mlir::DialectAsmParser &parser, Type) const {
  StringRef text = parser.getFullSymbolSpec();
  if (!text.consume_front("const_bytes"))
    return parser.getBuilder().getStringAttr(text.substr(text.find_first_of(" <")).trim(" <>"));
  text = text.trim(" :<>\"");
  text.consume_front("0x");
  std::string bytes;
  if (llvm::tryGetFromHex(text, bytes))
    return parser.getBuilder().getStringAttr(bytes);
  parser.emitError(parser.getNameLoc(), "const_bytes must be hexadecimal");
  return nullptr;
}

bool hasTextOps(StringRef file) {
  for (size_t at = 0; (at = file.find("tfl.", at + 1)) != StringRef::npos;) {
    const StringRef before = file.take_front(at);
    const StringRef after =
        file.substr(at + 4).drop_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
    const bool isOp = before.ends_with("\"") ? after.substr(1).ltrim(' ').starts_with("(")
                                             : before.rtrim(' ').ends_with("=");
    if (isOp && !before.substr(before.rfind('\n') + 1).ltrim().starts_with("//"))
      return true;
  }
  return false;
}

void loadTextDialects(MLIRContext *context) { context->loadDialect<ArithDialect, TFLDialect>(); }

} // namespace lathe::tfl
