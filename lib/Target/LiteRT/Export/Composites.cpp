#include "Target/LiteRT/Lowering/Composites.h"

#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/CoreOps.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Target/LiteRT/Export/Lstm.h"
#include "Target/LiteRT/LiteRT.h"
#include "Target/LiteRT/Operators.h"

namespace lathe::tfl {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kDecomposition = "decomposition_subgraph_index";

void replace(Operation *op, StringRef name, ValueRange operands,
             ArrayRef<mlir::NamedAttribute> attributes) {
  mlir::OpBuilder ops(op);
  op->replaceAllUsesWith(ops.create(op->getLoc(), ops.getStringAttr(name), operands,
                                    op->getResultTypes(), attributes));
  op->erase();
}

FuncOp outlineBody(CompositeOp op, ModuleOp module, StringRef name) {
  FuncOp function = addFunction(module, name);
  function.setPrivate();
  function.getBody().takeBody(op.getBody());
  Operation &yield = function.front().back();
  const Values results(yield.getOperands());
  yield.erase();
  setOutputs(function, results);
  return function;
}

} // namespace

SmallVector<Value> operandsWithGaps(Operation *composite) {
  SmallVector<Value> operands(composite->getOperands());
  if (auto omitted =
          cast<CompositeOp>(composite).getSettings().getAs<mlir::DenseI64ArrayAttr>(kOmitted))
    for (const int64_t position : omitted.asArrayRef())
      operands.insert(operands.begin() + std::clamp<int64_t>(position, 0, std::ssize(operands)),
                      Value());
  return operands;
}

void restoreWholeOps(ModuleOp module) {
  module.getContext()->loadDialect<TFLDialect>();
  SmallVector<Operation *> found;
  module.walk([&](Operation *op) {
    if (isa<CompositeOp, StateOp>(op))
      found.push_back(op);
  });
  for (auto [i, op] : llvm::enumerate(found)) {
    auto composite = dyn_cast<CompositeOp>(op);
    if (!composite) {
      replace(op, kVariable, {}, op->getAttrDictionary().getValue());
      continue;
    }
    if (isLstm(op)) {
      exportLstm(op);
      continue;
    }
    mlir::OpBuilder ops(op);
    mlir::NamedAttrList settings(composite.getSettings());
    settings.erase(kOmitted);
    SmallVector<Value> operands = operandsWithGaps(op);
    for (Value &operand : operands)
      if (!operand)
        operand = ops.create(op->getLoc(), ops.getStringAttr(kNoValue), {}, ops.getNoneType())
                      ->getResult(0);
    if (settings.get(kDecomposition))
      settings.set(kDecomposition, mlir::FlatSymbolRefAttr::get(
                                       outlineBody(composite, module, cat("__composite", i))));
    replace(op, composite.getSource(), operands, settings.getAttrs());
  }
}

void openFloatBuiltins(ModuleOp module, bool onlyLookups) {
  module.walk([&](CompositeOp op) {
    if (onlyLookups && op.getSource() != "tfl.embedding_lookup")
      return;
    auto isPlain = [](Operation &inner) {
      return isa<Computation, ConstantOp, YieldOp>(inner) && !isQuantizedFamily(&inner);
    };
    auto isStored = [](Value input) {
      return isa_and_nonnull<StateOp, CompositeOp>(input.getDefiningOp()) || isQuantized(input);
    };
    if (op.getSource().starts_with("tfl.") && op.getSource() != "tfl.sparse" &&
        !op.getSource().contains("suppression") && llvm::all_of(op.getBody().front(), isPlain) &&
        llvm::none_of(op.getInputs(), isStored))
      openComposite(op);
  });
}

} // namespace lathe::tfl
