#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Transforms/ControlFlow.h"
#include "mlir/IR/Dominance.h"

namespace lathe::nn {
namespace {

/// Decides everything first and changes the function last, since the analysis remembers.
class Simplifier {
public:
  explicit Simplifier(FuncOp function) : function(function), dominance(function) {}

  void run() {
    SmallVector<Value> results;
    function.walk([&](Operation *op) {
      if (isa<Computation>(op) && !isConstant(op))
        llvm::append_range(results, op->getResults());
    });
    for (const Value result : results)
      if (hasRank(result))
        visit(result);
    for (auto &[value, shape] : refinements)
      value.setType(withShape(value.getType(), shape));
    // Backward, so that a replacement that is itself replaced passes its new users on.
    for (auto &[value, replacement] : llvm::reverse(replacements))
      value.replaceAllUsesWith(replacement);
  }

private:
  void visit(Value value) {
    Operation *op = value.getDefiningOp();
    if (!specOf(value).isStatic()) {
      const Shape known = llvm::map_to_vector<6>(sizes.dims(value), [](const Formula &size) {
        return size.constant().value_or(-1) < 0 ? kDynamic : *size.constant();
      });
      if (known != shapeOf(value))
        refinements.emplace_back(value, known);
    }
    Value replacement = keepsItsInput(op) ? op->getOperand(0) : Value();
    if (const std::optional<Formulas> elements = replacement ? std::nullopt : sizes.elements(value))
      replacement = cheaperSource(value, *elements);
    if (replacement)
      replacements.emplace_back(value, replacement);
  }

  bool keepsItsInput(Operation *op) {
    if (!isa<ReshapeOp, BroadcastToOp, TileOp, SliceOp, GatherOp>(op) ||
        !hasRank(op->getOperand(0)))
      return false;
    if (auto gather = dyn_cast<GatherOp>(op))
      return gather.getBatchRank() == 0 &&
             sizes.countsUpTo(gather.getIndices(), sizes.dim(gather.getInput(), gather.getAxis()));
    return sizes.dims(op->getOperand(0)) == sizes.dims(op->getResult(0));
  }

  /// A constant, an earlier value with the same elements, or the sizes of the tensor they are from.
  Value cheaperSource(Value value, const Formulas &elements) {
    Operation *op = value.getDefiningOp();
    mlir::OpBuilder ops(op);
    Builder b(ops, op->getLoc());
    if (llvm::all_of(elements, [](const Formula &size) { return size.constant().has_value(); }))
      return b.constant(Tensor::ofInts(dtypeOf(value), shapeOf(value),
                                       llvm::map_to_vector(elements, [](const Formula &size) {
                                         return size.constant().value_or(0);
                                       })));
    SmallVector<Value, 1> &alike = earlier[elements];
    for (const Value candidate : alike)
      if (candidate.getType() == value.getType() && dominance.properlyDominates(candidate, op))
        return candidate;
    const Value rebuilt = fromOrigin(b, value, elements);
    alike.push_back(rebuilt ? rebuilt : value);
    return rebuilt;
  }

  /// One size of a tensor is read right where the tensor is made, which is often outside a loop.
  Value fromOrigin(Builder &b, Value value, const Formulas &elements) {
    if (specOf(value) != Spec{DType::I32, Shape()})
      return {};
    const auto origins = sizes.originsOf(elements[0]);
    if (origins.size() != 1 || origins[0].isElement ||
        sizes.dim(origins[0].value, origins[0].position) != elements[0])
      return {};
    b.ops.setInsertionPointAfterValue(origins[0].value);
    return sizes.build(b, elements[0]);
  }

  FuncOp function;
  mlir::DominanceInfo dominance;
  SizeAnalysis sizes;
  std::map<Formulas, SmallVector<Value, 1>> earlier;
  SmallVector<std::pair<Value, Shape>> refinements;
  SmallVector<std::pair<Value, Value>> replacements;
};

bool hasDynamicSize(FuncOp function) {
  return function
      .walk([](Operation *op) {
        const bool isDynamic = llvm::any_of(op->getOperandTypes(), [](Type type) {
          return findDType(type) && !specOf(type).isStatic();
        });
        return isDynamic ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

} // namespace

void simplifySizes(ModuleOp module) {
  for (const FuncOp function : module.getOps<FuncOp>()) {
    if (!hasDynamicSize(function))
      continue;
    Simplifier(function).run();
    eraseDeadOps(function);
    updateFunctionType(function);
  }
}

} // namespace lathe::nn
