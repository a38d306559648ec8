#include "NN/IR/CompositeOps.h"
#include "NN/IR/Module.h"
#include "NN/IR/Ops.h"
#include "NN/Import/Importer.h"
#include "StableHLO/Export/Spelling.h"
#include "StableHLO/StableHLO.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace lathe::hlo {
namespace {

using namespace nn;

Specs specsOf(ValueRange values) {
  return llvm::map_to_vector<2>(values, [](Value value) { return specOf(value); });
}

/// Whether the text needs the value itself, and not just what it says about the op.
bool isWritten(mlir::OpOperand &use) {
  Operation *op = use.getOwner();
  if (use.getOperandNumber() == 0 || !isConstant(use.get()) || dtypeOf(use.get()) != DType::I32)
    return true;
  if (isa<PadOp>(op))
    return use.getOperandNumber() == 2;
  return isa<BinaryOp, SelectOp, ConcatOp, UpdateSliceOp, GatherOp, GatherNdOp, ScatterNdOp,
             MatmulOp, ConvOp, DepthwiseConvOp, WhileOp, CompositeOp>(op) ||
         op->hasTrait<mlir::OpTrait::IsTerminator>();
}

class Writer {
public:
  Writer(Text &text, SmallVector<CompositeOp> &composites) : text(text), composites(composites) {}

  void writeFunction(FuncOp function, StringRef name) {
    Names arguments;
    SmallVector<std::string> inputs;
    SmallVector<std::string> outputs;
    for (const Port &port : inputsOf(function)) {
      arguments.push_back(text.fresh(specOf(port.type)));
      inputs.push_back(
          cat(text.typedList(arguments.back()), " {nn.name = ", literal(port.name), "}"));
    }
    for (const Port &port : outputsOf(function))
      outputs.push_back(cat(port.type, " {nn.name = ", literal(port.name), "}"));
    text.write(cat("  func.func public @", name, "(", llvm::join(inputs, ", "), ") -> (",
                   llvm::join(outputs, ", "), ") {\n"));
    const Names results = writeBlock(function.front(), arguments);
    text.write(cat("    func.return ", text.typedList(results), "\n  }\n"));
  }

  /// The function that the composite of that number refers to.
  void writeDecomposition(size_t number) {
    mlir::Block &body = composites[number].getBody().front();
    const Names arguments =
        llvm::map_to_vector<3>(body.getArguments(), [&](Value x) { return text.fresh(specOf(x)); });
    const auto inputs =
        llvm::map_to_vector(arguments, [&](const Name &x) { return text.typedList(x); });
    const auto outputs =
        llvm::map_to_vector(body.back().getOperandTypes(), [](Type type) { return cat(type); });
    text.write(cat("  func.func private @__composite", number, "(", llvm::join(inputs, ", "),
                   ") -> (", llvm::join(outputs, ", "), ") {\n"));
    const Names results = writeBlock(body, arguments);
    text.write(cat("    func.return ", text.typedList(results), "\n  }\n"));
  }

private:
  Names writeComposite(CompositeOp op, const Names &operands) {
    const StringRef name = op.getSettings().getAs<mlir::StringAttr>("name");
    composites.push_back(op);
    // StableHLO wants a name with a namespace.
    return text.op("composite", operands, specsOf(op.getResults()),
                   cat("name = ", literal(cat(name.contains('.') ? "" : "lathe.", name)),
                       ", composite_attributes = ", op->getAttr(kKeptAttributes),
                       ", decomposition = @__composite", composites.size() - 1));
  }

  /// A constant is written where it is first used, and known until that region ends.
  Names operandsOf(Operation *op) {
    Names operands;
    for (mlir::OpOperand &use : op->getOpOperands()) {
      if (isWritten(use) && !names.count(use.get())) {
        names.insert(use.get(), text.constant(constantValue(use.get())));
        releaseConstant(use.get());
      }
      operands.push_back(names.lookup(use.get()));
    }
    return operands;
  }

  Names writeBlock(mlir::Block &block, const Names &arguments) {
    const llvm::ScopedHashTableScope scope(names);
    for (auto [argument, name] : llvm::zip(block.getArguments(), arguments))
      names.insert(argument, name);
    for (Operation &op : block.without_terminator()) {
      if (isConstant(&op))
        continue;
      text.layer = layerOf(&op);
      for (auto [result, name] : llvm::zip(op.getResults(), writeOp(&op, operandsOf(&op))))
        names.insert(result, name);
    }
    return operandsOf(&block.back());
  }

  Names writeOp(Operation *op, Names operands) {
    if (op->getNumRegions() == 0)
      return spell(text, op, operands);
    if (auto composite = dyn_cast<CompositeOp>(op))
      return writeComposite(composite, operands);
    SmallVector<Text::Region, 2> regions;
    for (mlir::Region &region : op->getRegions())
      regions.push_back({specsOf(region.getArguments()), [&](const Names &arguments) {
                           return writeBlock(region.front(), arguments);
                         }});
    if (isa<IfOp>(op))
      operands[0] = text.reshape(operands[0], {});
    return text.op(op->getName().stripDialect(), operands, specsOf(op->getResults()), "", regions);
  }

  Text &text;
  SmallVector<CompositeOp> &composites;
  llvm::ScopedHashTable<Value, Name> names;
};

} // namespace

std::map<std::string, int64_t> writeText(ModuleOp module, const AtomicFile &file) {
  Text text(module.getContext(), file);
  text.write(
      "// StableHLO, written by Tensorlathe.\nmodule attributes {mhlo.num_replicas = 1 : i32} {\n");
  const SmallVector<FuncOp> signatures = signaturesOf(module);
  SmallVector<CompositeOp> composites;
  for (FuncOp function : signatures)
    Writer(text, composites)
        .writeFunction(function, signatures.size() == 1 ? "main" : literal(function.getName()));
  for (size_t i = 0; i < composites.size(); ++i)
    Writer(text, composites).writeDecomposition(i);
  text.write("}\n");
  text.flush();
  return text.counts;
}

} // namespace lathe::hlo
