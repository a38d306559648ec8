#include "Graph.h"

#include "Autodiff/Gradients.h"
#include "Dialect/NN/IR/Constants.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Importer.h"
#include "Pipeline/LibraryFile.h"
#include "Pipeline/Load.h"
#include "Support/Suggest.h"
#include "Target/NNText/NNText.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

namespace lathe::python {
namespace {

using namespace nn;

/// Makes inputs of the values that `function` uses from outside, and returns those values.
Values takeCaptures(FuncOp function) {
  llvm::SetVector<Value> used;
  function.getBody().walk([&](Operation *op) {
    for (const Value operand : op->getOperands())
      if (!function.getBody().isAncestor(Value(operand).getParentRegion()))
        used.insert(operand);
  });
  auto ops = mlir::OpBuilder::atBlockBegin(&function.front());
  Values captures;
  for (const Value value : used) {
    // Axes and sizes must stay known.
    const Value inside =
        isConstant(value) ? Builder(ops, value.getLoc()).constant(constantValue(value))
                          : addInput(function, {cat("capture", captures.size()), value.getType()});
    if (!isConstant(value))
      captures.push_back(value);
    mlir::replaceAllUsesInRegionWith(value, inside, function.getBody());
  }
  return captures;
}

/// The gradients, by its arguments, of the sum of what the op's region gives. The region becomes a
/// function of its own, so that no argument is folded away or taken for another.
Values lowerGradients(Builder &b, Node &node) {
  const mlir::OwningOpRef<ModuleOp> draft = ModuleOp::create(b.location);
  FuncOp function = addFunction(*draft, kDefaultSignature);
  Values arguments;
  for (const Value operand : node.range(0))
    arguments.push_back(
        addInput(function, {cat("argument ", arguments.size()), operand.getType()}));
  const std::vector<std::string> wrt = namesOf(inputsOf(function));
  mlir::OpBuilder ops(function.getBody());
  Builder inside(ops, b.location);
  const Values results = node.importer.inlineRegion(inside, node.op->getRegion(0), arguments);
  setOutputs(function, results);
  Values operands = node.range(0);
  operands.append(takeCaptures(function));
  refuseIfBlocked(opaqueBlockers(*draft));
  autodiff::addGradients(function, namesOf(outputsOf(function)), wrt);
  const Values all = Importer(*draft, [](Operation *) -> Lowering {
                       return nullptr;
                     }).call(b, kDefaultSignature, operands);
  return ValueRange(all).drop_front(results.size());
}

/// A number takes the dtype of the value beside it, which must not silently change it.
Values lowerNumber(Builder &b, Node &node) {
  const Values made = findLibraryLowering(node.op)(b, node);
  const DType dtype = dtypeOf(made[0]);
  if (isFloat(realOf(dtype)))
    return made;
  std::vector<double> written;
  const std::function<void(Attribute)> gather = [&](Attribute value) {
    if (auto list = dyn_cast<mlir::ArrayAttr>(value))
      llvm::for_each(list, gather);
    else if (auto real = dyn_cast<mlir::FloatAttr>(value))
      written.push_back(real.getValueAsDouble());
    else if (auto flag = dyn_cast<mlir::BoolAttr>(value))
      written.push_back(flag.getValue());
    else
      written.push_back(static_cast<double>(cast<mlir::IntegerAttr>(value).getInt()));
  };
  gather(node.op->getAttr("value"));
  for (auto [wanted, held] : llvm::zip(written, constantValue(made[0]).toDoubles()))
    LATHE_REQUIRE(wanted == held, "the number ", brief(wanted), " does not fit in ", dtype,
                  ", the dtype of the value beside it");
  return made;
}

/// An op has attributes that do not matter here, so only one that is close to a known one is a
/// slip.
Values lowerAndCheckSpelling(Builder &b, Node &node) {
  std::vector<std::string> asked;
  const llvm::SaveAndRestore asking(node.optionalAttributes, &asked);
  const Values results = findLibraryLowering(node.op)(b, node);
  std::vector<std::string> absent;
  llvm::copy_if(asked, std::back_inserter(absent),
                [&](StringRef name) { return !node.op->hasAttr(name); });
  for (const mlir::NamedAttribute given : node.op->getAttrs())
    if (const std::string advice = suggestion(given.getName(), absent);
        !advice.empty() && !llvm::is_contained(asked, given.getName().getValue()))
      mlir::emitWarning(b.location,
                        cat(node.op->getName().stripDialect(), " ignores the attribute ",
                            quote(given.getName()), " (", advice.substr(2), ")"));
  return results;
}

Lowering findGraphLowering(Operation *op) {
  const StringRef name = op->getName().getStringRef();
  if (name == "tf._Gradients")
    return lowerGradients;
  if (name == "lathe.constant")
    return lowerNumber;
  return findLibraryLowering(op) ? lowerAndCheckSpelling : nullptr;
}

mlir::OwningOpRef<ModuleOp> lower(Workspace &workspace, StringRef text) {
  const mlir::OwningOpRef<ModuleOp> traced = readLibrary(&workspace.context, text);
  traced.get()->setDiscardableAttrs(ArrayRef<mlir::NamedAttribute>());
  mlir::OwningOpRef<ModuleOp> module = importModule(*traced, findGraphLowering, {});
  refuseIfBlocked(opaqueBlockers(*module));
  return module;
}

} // namespace

void writeGraph(StringRef text, const std::string &path, function_ref<void(StringRef)> warn) {
  Workspace workspace;
  AtomicFile file(path);
  writeNnText(*lower(workspace, text), file);
  llvm::for_each(workspace.warnings, warn);
  file.commit();
}

std::string graphAsText(StringRef text, function_ref<void(StringRef)> warn) {
  Workspace workspace;
  std::string model;
  llvm::raw_string_ostream stream(model);
  writeNnText(*lower(workspace, text), stream);
  llvm::for_each(workspace.warnings, warn);
  return model;
}

std::string showGraph(StringRef text) {
  Workspace workspace;
  std::string shown;
  llvm::raw_string_ostream stream(shown);
  lower(workspace, text)
      ->print(stream,
              mlir::OpPrintingFlags().elideLargeElementsAttrs(16).elideLargeResourceString(0));
  return shown;
}

} // namespace lathe::python
