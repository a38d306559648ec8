#include "Pipeline/OpLibrary.h"

#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Pipeline/LibraryFile.h"
#include "Target/LiteRT/Export/Custom.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"
#include "Target/StableHLO/StableHLO.h"
#include "llvm/ADT/ScopeExit.h"

namespace lathe {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kDefaults = "lathe.defaults";

/// The name by which a library would define the op, in any format; "" if it has none.
StringRef definableName(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (name.consume_front("tf.") || name.consume_front(tfl::kCustom))
    return name;
  if (name != "stablehlo.custom_call")
    return "";
  // The generic and the short syntax.
  for (const char *key : {"call_target_name", "word0"})
    if (auto target = op->getAttrOfType<mlir::StringAttr>(key))
      return target.getValue();
  return "";
}

mlir::DictionaryAttr attributesOf(Operation *op, FuncOp definition) {
  mlir::DictionaryAttr own = op->getAttrDictionary();
  if (auto options = own.getAs<mlir::StringAttr>(tfl::kCustomOptions))
    own = tfl::decodeOptions(op->getContext(), options);
  for (const char *name : {"backend_config", "mhlo.backend_config"})
    if (auto config = op->getAttrOfType<mlir::DictionaryAttr>(name))
      own = config;
  mlir::NamedAttrList all(definition->getAttrOfType<mlir::DictionaryAttr>(kDefaults));
  for (const mlir::NamedAttribute attribute : own)
    all.set(attribute.getName(), attribute.getValue());
  return all.getDictionary(op->getContext());
}

/// A copy of `definition` with the attribute NAME for each "$NAME".
mlir::OwningOpRef<FuncOp> instantiate(FuncOp definition, mlir::DictionaryAttr attributes) {
  mlir::OwningOpRef<FuncOp> copy = definition.clone();
  std::vector<std::string> missing;
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([&](mlir::StringAttr text) -> std::pair<Attribute, mlir::WalkResult> {
    StringRef name = text.getValue();
    const Attribute value = name.consume_front("$") ? attributes.get(name) : text;
    if (!value)
      missing.push_back(name.str());
    return {value ? value : text, mlir::WalkResult::skip()};
  });
  copy->getBody().walk([&](Operation *op) { replacer.replaceElementsIn(op); });
  LATHE_REQUIRE(missing.empty(), "its definition needs the attribute ", quoteAll(missing),
                ", which the op lacks; give a default in ", kDefaults);
  return copy;
}

/// `value` in the dtype that `declared` fixes, if it fixes one.
Value conform(Builder &b, Value value, Type declared, StringRef what) {
  if (!findDType(declared) || !findDType(value.getType()))
    return value;
  value = b.cast(value, dtypeOf(declared));
  LATHE_REQUIRE(specOf(value).compatible(specOf(declared)), what, " is ", specOf(value), ", not ",
                specOf(declared));
  return value;
}

/// The composite that LiteRT knows by `name`, with what `build` makes as its decomposition.
Values keepWhole(Builder &b, StringRef name, ValueRange operands, mlir::DictionaryAttr attributes,
                 function_ref<Values(Builder &, ValueRange)> build) {
  mlir::OwningOpRef<ModuleOp> draft = ModuleOp::create(b.location);
  auto ops = mlir::OpBuilder::atBlockEnd(draft->getBody());
  Builder inside(ops, b.location);
  Values arguments;
  for (const Value operand : operands) {
    const Value argument = draft->getBody()->addArgument(operand.getType(), b.location);
    auto constant = operand.getDefiningOp<ConstantOp>();
    // Axes and sizes must stay known.
    arguments.push_back(
        constant && isInteger(dtypeOf(operand)) ? inside.constant(constant.getValue()) : argument);
  }
  const Values results = build(inside, arguments);
  YieldOp::create(ops, b.location, results);
  eraseDeadOps(*draft);
  auto composite = cast<CompositeOp>(
      tfl::makeComposite(b, name, ValueRange(results).getTypes(), operands, attributes));
  composite.getBody().takeBody(draft->getBodyRegion());
  return ValueRange(composite.getResults());
}

} // namespace

OpLibraries::OpLibraries(MLIRContext *context, const Selection &selection)
    : keepsComposites(selection.keepsComposites) {
  for (const std::string &path : selection.opLibraries) {
    const Bytes file = mapFile(path);
    within(quote(path), [&] {
      for (FuncOp function : signaturesOf(*modules.emplace_back(readLibrary(context, file.view))))
        LATHE_REQUIRE(byName.try_emplace(function.getName(), function).second,
                      quote(function.getName()), " is defined in an earlier library too");
    });
  }
}

std::optional<Values> OpLibraries::expand(Builder &b, Node &node) {
  if (const auto composite = keepsComposites ? hlo::asComposite(node) : std::nullopt)
    return keepWhole(b, composite->name, node.range(0), composite->attributes,
                     [&](Builder &at, ValueRange operands) {
                       Node inner(node.op, operands, node.importer);
                       return composite->lower(at, inner);
                     });
  FuncOp definition = byName.lookup(definableName(node.op));
  if (!definition || llvm::is_contained(open, definition))
    return std::nullopt;
  LATHE_REQUIRE(node.operands.size() == definition.getNumArguments(), "it has ",
                counted(node.operands.size(), "input"), ", but its definition takes ",
                definition.getNumArguments());
  LATHE_REQUIRE(node.op->getNumResults() <= definition.getNumResults(), "it has ",
                counted(node.op->getNumResults(), "result"), ", but its definition gives ",
                definition.getNumResults());
  const mlir::DictionaryAttr attributes = attributesOf(node.op, definition);
  auto build = [&](Builder &at, ValueRange operands) {
    return inlineDefinition(at, definition, operands, attributes, node.op->getResultTypes());
  };
  if (keepsComposites && open.empty())
    return keepWhole(b, definition.getName(), node.range(0), attributes, build);
  return build(b, node.range(0));
}

Values OpLibraries::inlineDefinition(Builder &b, FuncOp definition, ValueRange operands,
                                     mlir::DictionaryAttr attributes, mlir::TypeRange recorded) {
  open.push_back(definition);
  const llvm::scope_exit close([&] { open.pop_back(); });
  Values arguments;
  for (auto [i, operand, declared] : llvm::enumerate(operands, definition.getArgumentTypes()))
    arguments.push_back(conform(b, operand, declared, cat("its input ", i)));

  Importer importer(definition->getParentOfType<ModuleOp>(), findLibraryLowering);
  importer.definitions = this;
  // To the model, all that a definition makes is one layer.
  definition->getParentOp()->walk([&](Operation *op) { op->setLoc(b.location); });
  Values results =
      importer.inlineRegion(b, instantiate(definition, attributes)->getBody(), arguments);
  for (auto [i, result, declared] : llvm::enumerate(results, definition.getResultTypes())) {
    result = conform(b, result, declared, cat("its result ", i));
    if (i < recorded.size() && findDType(recorded[i]) && findDType(result.getType()))
      result = b.cast(result, dtypeOf(recorded[i]));
  }
  return results;
}

} // namespace lathe
