#include "Dialect/NN/IR/Module.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Support/Suggest.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/MapVector.h"

namespace lathe::nn {
namespace {

constexpr llvm::StringLiteral kName = "nn.name";
constexpr llvm::StringLiteral kInitializer = "nn.initializer";

std::vector<Port> portsOf(mlir::TypeRange types, mlir::ArrayAttr attributes, StringRef stem) {
  std::vector<Port> ports;
  for (auto [i, type] : llvm::enumerate(types)) {
    auto name = attributes && i < attributes.size()
                    ? cast<mlir::DictionaryAttr>(attributes[i]).getAs<mlir::StringAttr>(kName)
                    : nullptr;
    ports.push_back({name ? name.str() : cat(stem, i), type});
  }
  return ports;
}

mlir::DictionaryAttr named(MLIRContext *context, StringRef name) {
  mlir::Builder attributes(context);
  return attributes.getDictionaryAttr(
      attributes.getNamedAttr(kName, attributes.getStringAttr(name)));
}

} // namespace

SmallVector<FuncOp> signaturesOf(ModuleOp module) {
  return llvm::filter_to_vector(module.getOps<FuncOp>(), [](FuncOp function) {
    return function.isPublic() && !function->hasAttr(kInitializer);
  });
}

std::vector<std::string> signatureKeysOf(ModuleOp module) {
  std::vector<std::string> keys;
  for (FuncOp function : signaturesOf(module))
    keys.push_back(function.getName().str());
  return keys;
}

FuncOp signatureOf(ModuleOp module, StringRef key) {
  for (FuncOp function : signaturesOf(module))
    if (function.getName() == key)
      return function;
  fail("there is no signature ", quote(key), "; the model has ", quoteAll(signatureKeysOf(module)),
       suggestion(key, signatureKeysOf(module)));
}

FuncOp initializerOf(ModuleOp module) {
  for (FuncOp function : module.getOps<FuncOp>())
    if (function->hasAttr(kInitializer))
      return function;
  return nullptr;
}

void markInitializer(FuncOp function) {
  function->setAttr(kInitializer, mlir::UnitAttr::get(function.getContext()));
}

FuncOp ensureInitializer(ModuleOp module) {
  if (FuncOp existing = initializerOf(module))
    return existing;
  FuncOp function = addFunction(module, "__initialize");
  markInitializer(function);
  setOutputs(function, {});
  return function;
}

FuncOp addFunction(ModuleOp module, StringRef name) {
  auto ops = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto function = FuncOp::create(ops, ops.getUnknownLoc(), name, ops.getFunctionType({}, {}));
  function.addEntryBlock();
  return function;
}

Value addInput(FuncOp function, const Port &port) {
  MLIRContext *context = function.getContext();
  const unsigned position = function.getNumArguments();
  (void)function.insertArgument(position, port.type, named(context, port.name),
                                mlir::NameLoc::get(mlir::StringAttr::get(context, port.name)));
  return function.getArgument(position);
}

void setOutputs(FuncOp function, ValueRange values, ArrayRef<std::string> names) {
  auto ops = mlir::OpBuilder::atBlockEnd(&function.front());
  mlir::func::ReturnOp::create(ops, function.getLoc(), values);
  updateFunctionType(function);
  if (!names.empty())
    function.setAllResultAttrs(llvm::map_to_vector(
        names, [&](const std::string &name) { return named(function.getContext(), name); }));
}

void updateFunctionType(FuncOp function) {
  function.setFunctionType(mlir::FunctionType::get(function.getContext(),
                                                   function.front().getArgumentTypes(),
                                                   function.front().back().getOperandTypes()));
}

std::vector<Port> inputsOf(FuncOp function) {
  return portsOf(function.getArgumentTypes(), function.getArgAttrsAttr(), "arg");
}

std::vector<Port> outputsOf(FuncOp function) {
  return portsOf(function.getResultTypes(), function.getResAttrsAttr(), "result");
}

std::vector<std::string> namesOf(ArrayRef<Port> ports) {
  std::vector<std::string> names;
  for (const Port &port : ports)
    names.push_back(port.name);
  return names;
}

void eraseDeadOps(Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([root](Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

std::vector<Blocker> opaqueBlockers(ModuleOp module) {
  std::vector<Blocker> blockers;
  module.walk([&](OpaqueOp op) {
    if (const std::optional<StringRef> reason = op.getReason())
      blockers.push_back({layerOf(op).str(), cat(op.getSource(), ": ", *reason)});
  });
  return blockers;
}

void refuseIfBlocked(ArrayRef<Blocker> blockers) {
  if (blockers.empty())
    return;
  llvm::MapVector<StringRef, std::vector<std::string>> layersByCause;
  for (const Blocker &blocker : blockers)
    if (auto &layers = layersByCause[blocker.cause]; !llvm::is_contained(layers, blocker.layer))
      layers.push_back(blocker.layer);
  std::string message = cat(counted(layersByCause.size(), "problem"), " in the model");
  for (const auto &[cause, layers] : layersByCause)
    message += cat("\n  ", cause, "\n    in ", quoteAll(layers, 3));
  fail(message, "\nRewrite these layers, or leave them out with --inputs and --outputs.");
}

} // namespace lathe::nn
