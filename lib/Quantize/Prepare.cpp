#include "Quantize/Prepare.h"

#include "Dialect/NN/Analysis/Equivalence.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Functions.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"
#include "Import/Importer.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"
#include "Quantize/Masks.h"
#include "Transforms/Legalize/Strategies.h"
#include "Transforms/Passes.h"

namespace lathe::quant {
namespace {

using namespace nn;

constexpr llvm::StringLiteral kTrainedWeights = "nn.trained_weights";

/// Squares what is not yet rounded, unlike the float form.
Values normalizeInIntegers(Builder &b, NormalizeOp op) {
  auto mean = [&](Value x) { return b.make<ReduceOp>(x, op.getAxes(), Reduction::Mean, true); };
  const Value x = op.getInput();
  if (!isFloat32(x))
    return decline("it is not float32");
  const Value centre = mean(x);
  const Value variance = mean(b.binary(Binary::SquaredDifference, x, centre));
  return b.mul(b.sub(x, centre), b.unary(Unary::Rsqrt, b.add(variance, op.getEpsilon())));
}

Values multiplyByInverse(Builder &b, BinaryOp op) {
  if (op.getKind() != Binary::Div || !isFloat32(op) || !isConstant(op.getRhs()))
    return decline("it is no float32 division by a constant");
  return b.binary(Binary::Mul, op.getLhs(), b.div(1, op.getRhs()), op.getActivation());
}

Values widenHalves(Builder &b, DequantizeOp op) {
  if (!isConstant(op.getInput()) || dtypeOf(op.getInput()) != DType::F16)
    return decline("it expands no float16 constant");
  return b.cast(op.getInput(), DType::F32);
}

Values dropWeightsBatch(Builder &b, MatmulOp op) {
  const Value weights = op.getWeights();
  if (!weightedLayer(op) || !hasRank(op.getInput()) || rankOf(weights) == 2 ||
      rankOf(weights) > rankOf(op.getInput()) ||
      elementsOf(weights) != dimOf(weights, -2) * dimOf(weights, -1))
    return decline("its weights are no matrix behind axes of size 1");
  Values operands(op->getOperands());
  operands[1] = b.reshape(weights, {dimOf(weights, -2), dimOf(weights, -1)});
  return b.remake(op, operands);
}

Values expandForIntegers(Builder &b, UnaryOp op) {
  const UnaryFunction::Formula formula = functionOf(op.getKind()).inIntegers;
  return formula ? formula({b, op.getInput()}) : decline("it needs no other form for integers");
}

/// Whether an op that has a float kernel has none for integers, while its decomposition has.
bool decomposesForIntegers(Operation *op) {
  if (op->getNumResults() != 1 || !isFloat32(op->getResult(0)))
    return false;
  auto unary = dyn_cast<UnaryOp>(op);
  return unary ? functionOf(unary.getKind()).inIntegers != nullptr
               : matchBinary(op->getResult(0), Binary::Pow) != nullptr;
}

void nameLayers(ModuleOp module) {
  llvm::StringMap<int> counts;
  module.walk([&](Operation *op) {
    if (!isa<NNDialect>(op->getDialect()) || isConstant(op) || !layerOf(op).empty())
      return;
    std::string kind = describe(op);
    llvm::replace(kind, ' ', '_');
    op->setLoc(mlir::NameLoc::get(
        mlir::StringAttr::get(op->getContext(), cat(kind, "_", counts[kind]++)), op->getLoc()));
  });
}

} // namespace

void adoptTrainedRanges(ModuleOp module, bool integers) {
  if (!hasTrainedRanges(module))
    return;
  module.walk([&](CompositeOp op) {
    // A format's own op for it holds the rounding as its body.
    if (integers && !op->hasAttr(kKeptAttributes) &&
        llvm::any_of(op.getBody().front(),
                     [](Operation &inner) { return trainedGridOf(&inner).has_value(); }))
      openComposite(op);
  });
  simplify(module);
  openFakeQuantization(module, [&](Operation *op) {
    const TrainedGrid grid = *trainedGridOf(op);
    const Value x = op->getOperand(0);
    if (isConstant(x))
      module->setAttr(kTrainedWeights, mlir::UnitAttr::get(op->getContext()));
    return integers && isFloat32(x) && !isConstant(x) && scalarValue(grid.scale) > 0 &&
           scalarValue(grid.zero) && grid.last > 0 && grid.last <= 255;
  });
}

bool hasTrainedWeights(ModuleOp module) { return module->hasAttr(kTrainedWeights); }

bool hasTrainedRanges(ModuleOp module) {
  return module
      .walk([](CompositeOp op) {
        return trainedGridOf(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

void prepare(ModuleOp module, const TargetRules &target, bool integers) {
  Rules rules;
  rules.add<widenHalves>();
  rules.add<dropWeightsBatch>();
  rules.add<transposeWeights>();
  if (integers) {
    tameMasks(module);
    rules.add<mirrorBeforeMaxPool>();
    rules.add<normalizeInIntegers>();
    rules.add<multiplyByInverse>();
  }
  rewrite(module, rules);
  const auto checkLegal = [&](Operation *op) -> Legality {
    // A swish stays whole until its ranges are chosen, since it makes part of its input's idle.
    // An inverse root of integers has no trouble with 0.
    if (isa<CompositeOp, StateOp, SetStateOp>(op) || op->getParentOfType<CompositeOp>() ||
        (integers && op->getNumResults() == 1 && isFloat32(op->getResult(0)) &&
         (matchUnary(op->getResult(0), Unary::Swish) ||
          matchUnary(op->getResult(0), Unary::Rsqrt))))
      return {};
    return integers && decomposesForIntegers(op) ? Legality{Legality::Kind::NoForm}
                                                 : target.checkLegal(op);
  };
  Rules patterns = target.targetPatterns;
  if (integers)
    patterns.add<expandForIntegers>([](Operation *op) { return isFloat32(op->getResult(0)); });
  legalizeWherePossible(module, {checkLegal, patterns, target.workarounds});
  nameLayers(module);
}

std::vector<Alias> removeAliases(ModuleOp module) {
  SmallVector<FuncOp> functions = signaturesOf(module);
  // The default one stays, so that the keys of statistics do not depend on the others.
  SmallVector<FuncOp> originals = functions;
  std::ranges::partition(originals, [](FuncOp f) { return f.getName() == kDefaultSignature; });
  std::vector<Alias> aliases;
  for (auto [position, function] : llvm::enumerate(functions)) {
    FuncOp original = *llvm::find_if(
        originals, [&](FuncOp f) { return f == function || doTheSame(f, function); });
    if (original != function)
      aliases.push_back({function.getName().str(), original.getName().str(), position});
  }
  for (const Alias &alias : aliases)
    functions[alias.position].erase();
  return aliases;
}

void restoreAliases(ModuleOp module, ArrayRef<Alias> aliases) {
  for (const Alias &alias : aliases) {
    const SmallVector<FuncOp> functions = signaturesOf(module);
    mlir::OpBuilder ops(functions[0]);
    if (alias.position > 0)
      ops.setInsertionPointAfter(functions[alias.position - 1]);
    cast<FuncOp>(ops.clone(*signatureOf(module, alias.original))).setName(alias.name);
  }
}

} // namespace lathe::quant
