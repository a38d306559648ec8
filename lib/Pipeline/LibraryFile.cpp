#include "Pipeline/LibraryFile.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Import/MlirText.h"
#include "Import/TensorFlow/Operators.h"
#include "Import/TensorFlow/Text/Attributes.h"
#include "Import/TensorFlow/Text/Syntax.h"
#include "mlir/IR/Dominance.h"
#include "llvm/Support/Regex.h"

namespace lathe {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kVersionAttribute = "lathe.op_library";
/// Goes up when the format's spelling or meaning changes. Older versions must stay readable.
constexpr int64_t kVersion = 1;

/// Lets the parser read `!lathe.any`, and the few ops that only libraries have.
class LibraryDialect : public mlir::Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LibraryDialect)

  explicit LibraryDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<LibraryDialect>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }
  static constexpr llvm::StringLiteral getDialectNamespace() { return "lathe"; }
};

/// What is wrong with the op itself, apart from its regions; "" if nothing is.
std::string faultOf(Operation *op) {
  std::string fault;
  const mlir::ScopedDiagnosticHandler handler(op->getContext(), [&](mlir::Diagnostic &diagnostic) {
    fault = diagnostic.str();
    return mlir::success();
  });
  (void)op->getName().verifyInvariants(op);
  return fault;
}

/// MLIR's verifier would stumble over generic types, so an nn op is checked once it has operands.
Values lowerComputation(Builder &b, Node &n) {
  const mlir::OwningOpRef<Operation *> trial = n.op->cloneWithoutRegions();
  trial.get()->setOperands(n.range(0));
  for (Value result : trial.get()->getResults())
    result.setType(b.type({DType::I32}));
  trial.get()->setDiscardableAttr(kHasNoResultTypes, b.ops.getUnitAttr());
  const std::string fault = faultOf(*trial);
  LATHE_REQUIRE(fault.empty(), fault);
  return b.remake(n.op, n.operands);
}

/// The numbers of a bool, an integer, a float or a list of them, in `dtype`.
Value constantOf(Builder &b, Attribute value, DType dtype) {
  if (auto elements = dyn_cast<mlir::DenseElementsAttr>(value))
    return b.cast(b.constant(elements), dtype);
  if (auto number = dyn_cast<mlir::FloatAttr>(value))
    return b.scalar(dtype, number.getValueAsDouble());
  if (auto flag = dyn_cast<mlir::BoolAttr>(value))
    return b.scalar(dtype, flag.getValue());
  if (auto integer = dyn_cast<mlir::IntegerAttr>(value))
    return b.constant(
        Tensor::ofInts(DType::I64, {}, integer.getValue().getSExtValue()).cast(dtype));
  if (auto list = dyn_cast<mlir::DenseI64ArrayAttr>(value))
    return b.constant(Tensor::ofInts(DType::I64, list.size(), list.asArrayRef()).cast(dtype));
  auto list = dyn_cast<mlir::ArrayAttr>(value);
  LATHE_REQUIRE(list, "its value is neither a number nor a list of numbers");
  if (list.empty())
    return b.constant(Tensor::zeros(dtype, {int64_t{0}}));
  return b.stack(
      llvm::map_to_vector(list, [&](Attribute item) { return constantOf(b, item, dtype); }), 0);
}

Values lowerConstant(Builder &b, Node &n) {
  LATHE_REQUIRE(n.op->getNumResults() == 1 && n.op->hasAttr("value"),
                "it needs a value and one result");
  const Type like = n.optional(0) ? n[0].getType() : n.op->getResult(0).getType();
  LATHE_REQUIRE(findDType(like), "it needs an operand or a result type to take its dtype from");
  return constantOf(b, n.op->getAttr("value"), dtypeOf(like));
}

Values lowerCastLike(Builder &b, Node &n) { return b.cast(n[0], dtypeOf(n[1])); }

void check(Operation *op, const mlir::DominanceInfo &dominance) {
  const StringRef dialect = op->getName().getDialectNamespace();
  LATHE_REQUIRE(findLibraryLowering(op) || dialect == "tf" ||
                    (isa<ConstantOp, FuncOp, mlir::func::CallOp, mlir::func::ReturnOp>(op)),
                quote(op->getName().getStringRef()), " cannot be used in a library");
  const std::string fault = op->isRegistered() && !isa<Computation>(op) ? faultOf(op) : "";
  LATHE_REQUIRE(fault.empty(), fault);
  for (const Value operand : op->getOperands())
    LATHE_REQUIRE(dominance.properlyDominates(operand, op), "a value is used before it is defined");
  if (auto function = dyn_cast<FuncOp>(op))
    LATHE_REQUIRE(function.getBody().hasOneBlock() && !function.front().empty() &&
                      isa<mlir::func::ReturnOp>(function.front().back()) &&
                      llvm::equal(function.front().getArgumentTypes(), function.getArgumentTypes()),
                  "a function must be one block that ends in a return");
}

void checkAll(mlir::Region &region, const mlir::DominanceInfo &dominance) {
  for (Operation &op : region.getOps()) {
    auto place = op.getLoc()->findInstanceOf<mlir::FileLineColLoc>();
    within(cat("line ", place ? place.getLine() : 0), [&] { check(&op, dominance); });
    for (mlir::Region &inner : op.getRegions())
      checkAll(inner, dominance);
  }
}

} // namespace

mlir::OwningOpRef<ModuleOp> readLibrary(MLIRContext *context, StringRef text) {
  // Read from the text, since a newer version may not parse.
  SmallVector<StringRef, 2> version;
  LATHE_REQUIRE(llvm::Regex(cat(kVersionAttribute, " *= *([0-9]+)")).match(text, &version),
                "it is not an op library, which starts with 'module attributes {",
                kVersionAttribute, " = ", kVersion, "} {'");
  LATHE_REQUIRE(version[1] == cat(kVersion), "it has version ", version[1],
                " of the op library format, and this lathe reads version ", kVersion);
  context->loadDialect<LibraryDialect>();
  tf::loadTextDialects(context);
  text.consume_front("\xef\xbb\xbf");
  mlir::OwningOpRef<ModuleOp> module = parseMlirText(context, text, false);
  LATHE_REQUIRE(module->getBodyRegion().hasOneBlock(), "its module is empty");
  checkAll(module->getBodyRegion(), mlir::DominanceInfo());
  llvm::StringSet<> names;
  for (FuncOp function : module->getOps<FuncOp>())
    LATHE_REQUIRE(names.insert(function.getName()).second, quote(function.getName()),
                  " is defined twice");
  tf::adoptOps(*module);
  return module;
}

Lowering findLibraryLowering(Operation *op) {
  const StringRef name = op->getName().getStringRef();
  if (name == "lathe.constant")
    return lowerConstant;
  if (name == "lathe.cast_like")
    return lowerCastLike;
  return isa<Computation>(op) ? lowerComputation : tf::findLowering(op);
}

} // namespace lathe
