// Applies a Selection while a module is imported, which makes it work alike for every format.
#include "Import/Selection.h"

#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Import/Cuts.h"
#include "Import/Importer.h"
#include "Support/Suggest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace lathe::nn {
namespace {

bool sameTensor(StringRef a, StringRef b) { return splitTensorName(a) == splitTensorName(b); }

/// One signature on its way into nn.
class Entry {
public:
  Entry(Importer &importer, const Selection &selection, FuncOp source, ModuleOp target)
      : importer(importer), selection(selection), source(source),
        function(addFunction(target, source.getName())), ops(function.getBody()) {}

  void import() {
    const std::vector<Port> ports = inputsOf(source);
    const std::vector<std::string> inputs =
        selection.inputs.empty() ? namesOf(ports) : selection.inputs;
    for (const std::string &name : inputs)
      addInput(function, {name, ops.getNoneType()});
    Values arguments;
    for (const Port &port : ports)
      arguments.push_back(argumentFor(port, inputs));

    const std::vector<std::string> sourceOutputs = namesOf(outputsOf(source));
    const std::vector<std::string> &outputs =
        selection.outputs.empty() ? sourceOutputs : selection.outputs;
    tapped.resize(outputs.size());
    if (!selection.inputs.empty() || !selection.outputs.empty())
      importer.watcher = [&](Operation *op, Values &results) { cutAndTap(op, results); };
    Builder b(ops, source.getLoc());
    const Values results = importer.inlineRegion(b, source.getBody(), arguments);
    importer.watcher = nullptr;

    for (auto [name, tap] : llvm::zip(outputs, tapped)) {
      if (const auto found = llvm::find(sourceOutputs, name); found != sourceOutputs.end())
        tap = results[found - sourceOutputs.begin()];
      LATHE_REQUIRE(tap, "there is no output or layer ", quote(name), "; the outputs are ",
                    quoteAll(sourceOutputs), suggestion(name, sourceOutputs));
    }
    setOutputs(function, tapped, outputs);
    eraseDeadOps(function);
    checkInputs(inputs, ports);
  }

private:
  Type pinned(StringRef name, Type type) const {
    for (const auto &[key, shape] : selection.inputShapes) {
      if (!sameTensor(key, name))
        continue;
      const Spec asked{dtypeOf(type), shape};
      LATHE_REQUIRE(asked.compatible(specOf(type)), "the input ", quote(name), " is ", specOf(type),
                    ", which --input-shape cannot make ", show(shape));
      return withShape(type, shape);
    }
    return type;
  }

  /// An input that was not asked for is added for now, to learn whether anything needs it.
  Value argumentFor(const Port &port, ArrayRef<std::string> inputs) {
    const auto *asked = llvm::find(inputs, port.name);
    if (asked == inputs.end())
      return addInput(function, port);
    Value argument = function.getArgument(asked - inputs.begin());
    argument.setType(pinned(port.name, port.type));
    return argument;
  }

  void cutAndTap(Operation *op, Values &results) {
    if (ops.getInsertionBlock() != &function.front())
      return;
    auto resultNamed = [&](StringRef name) -> Value * {
      const auto [layer, index] = splitTensorName(name);
      if (name == layerOf(op) && !results.empty())
        return results.data();
      return layer == layerOf(op) && index < results.size() ? &results[index] : nullptr;
    };
    for (auto [name, argument] : llvm::zip(selection.inputs, function.getArguments())) {
      Value *result = resultNamed(name);
      if (!result || findDType(argument.getType()))
        continue;
      LATHE_REQUIRE(findDType(result->getType()), "the dtype of ", quote(name),
                    " is not known, so the model cannot be cut there; cut it at a later layer");
      if (auto opaque = result->getDefiningOp<OpaqueOp>()) {
        opaque.setHasEffects(false);
        cutLayers.insert(layerOf(opaque));
      }
      argument.setType(pinned(name, result->getType()));
      *result = argument;
    }
    for (auto [name, tap] : llvm::zip(selection.outputs, tapped))
      if (const Value *result = resultNamed(name))
        tap = *result;
  }

  void checkInputs(ArrayRef<std::string> inputs, ArrayRef<Port> sourceInputs) {
    for (auto [name, type] : llvm::zip(inputs, function.getArgumentTypes()))
      LATHE_REQUIRE(findDType(type), "there is no input or layer ", quote(name),
                    " of a supported dtype; the inputs are ", quoteAll(namesOf(sourceInputs)),
                    suggestion(name, namesOf(sourceInputs)));
    for (OpaqueOp op : function.getOps<OpaqueOp>())
      LATHE_REQUIRE(!cutLayers.contains(layerOf(op)), "the outputs also depend on ",
                    quote(cutAt(op)), "; add it to --inputs");
    const std::vector<Port> all = inputsOf(function);
    for (size_t i = all.size(); i-- > inputs.size();) {
      LATHE_REQUIRE(function.getArgument(i).use_empty(), "the outputs also depend on the input ",
                    quote(all[i].name), "; add it to --inputs");
      (void)function.eraseArgument(i);
    }
  }

  Importer &importer;
  const Selection &selection;
  FuncOp source;
  FuncOp function;
  mlir::OpBuilder ops;
  Values tapped;
  /// Those that could not be imported, and of which a result has become an input.
  llvm::StringSet<> cutLayers;
};

void checkDistinct(ArrayRef<std::string> names, StringRef flag) {
  llvm::StringSet<> seen;
  for (const std::string &name : names)
    if (!seen.insert(name).second)
      throw Error(cat(flag, " names ", quote(name), " twice"), Error::Kind::Usage);
}

} // namespace

std::string cutAt(Operation *op) {
  std::vector<std::string> names;
  for (const mlir::OpResult result : op->getResults())
    if (const unsigned number = result.getResultNumber();
        !result.use_empty() && isa<FuncOp>(op->getParentOp()))
      names.push_back(number == 0 ? layerOf(op).str() : cat(layerOf(op), ":", number));
  return llvm::join(names, ",");
}

std::pair<StringRef, unsigned> splitTensorName(StringRef name) {
  const auto [layer, suffix] = name.rsplit(':');
  unsigned index = 0;
  return suffix.getAsInteger(10, index) ? std::pair(name, 0U) : std::pair(layer, index);
}

mlir::OwningOpRef<ModuleOp> importModule(ModuleOp edge, FindLowering findLowering,
                                         const Selection &selection) {
  checkDistinct(selection.signatures, "--signature");
  checkDistinct(selection.inputs, "--inputs");
  checkDistinct(selection.outputs, "--outputs");
  mlir::OwningOpRef<ModuleOp> module = ModuleOp::create(edge.getLoc());
  module.get()->setDiscardableAttrs(edge->getDiscardableAttrDictionary());
  Importer importer(edge, findLowering);
  importer.definitions = selection.definitions;
  importer.isWeight = selection.isWeight;
  importer.readsAssertions = selection.inputs.empty() && selection.outputs.empty();
  std::vector<std::string> inputs;
  for (const std::string &key :
       selection.signatures.empty() ? signatureKeysOf(edge) : selection.signatures) {
    Entry(importer, selection, signatureOf(edge, key), *module).import();
    llvm::append_range(inputs, namesOf(inputsOf(signatureOf(*module, key))));
  }
  LATHE_REQUIRE(!signaturesOf(*module).empty(), "the model has no signature");
  for (const auto &[name, shape] : selection.inputShapes)
    LATHE_REQUIRE(llvm::any_of(inputs, [&](StringRef input) { return sameTensor(input, name); }),
                  "--input-shape names ", quote(name), ", but the inputs are ", quoteAll(inputs),
                  suggestion(name, inputs));
  importer.isWeight = nullptr;
  if (FuncOp initializer = initializerOf(edge)) {
    Entry(importer, Selection(), initializer, *module).import();
    markInitializer(cast<FuncOp>(module->getBody()->back()));
  }
  importer.initializeWeights(*module);
  return module;
}

} // namespace lathe::nn
