#include "Quantize/Outputs.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/CompositeOps.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Quantize/Graph.h"

namespace lathe::quant {
namespace {

using namespace nn;

/// Looks through what only moves or rounds the elements of its first operand.
Value sourceOf(Value x) {
  for (Operation *op = x.getDefiningOp(); op; op = x.getDefiningOp()) {
    const bool rounds = isa<CastOp>(op) && isFloat(dtypeOf(op->getOperand(0)));
    if (!rounds && !onlyReshapes(op) && !isa<SliceOp, StridedSliceOp, GatherOp, CompositeOp>(op))
      break;
    auto composite = dyn_cast<CompositeOp>(op);
    x = composite ? composite.getBody().front().back().getOperand(
                        cast<mlir::OpResult>(x).getResultNumber())
                  : op->getOperand(0);
  }
  return x;
}

/// Whether it is a layer's result before any activation, perhaps scaled, shifted or masked.
bool isLinear(Value x, int depth) {
  Operation *op = sourceOf(x).getDefiningOp();
  if (!op || depth == 0 || activationOf(op) != Activation::None)
    return false;
  // The common offset of an image's few channels is its brightness.
  if (Layer(op))
    return isa<MatmulOp>(op) || Layer(op).channels() > 4;
  if (auto softmax = dyn_cast<SoftmaxOp>(op))
    return softmax.getLog();
  auto binary = dyn_cast<BinaryOp>(op);
  if (binary &&
      llvm::is_contained({Binary::Add, Binary::Sub, Binary::Mul, Binary::Div}, binary.getKind()))
    return isConstant(binary.getRhs())
               ? isLinear(binary.getLhs(), depth - 1)
               : isConstant(binary.getLhs()) && isLinear(binary.getRhs(), depth - 1);
  return isa<SelectOp>(op) && llvm::any_of(op->getOperands().drop_front(),
                                           [&](Value y) { return isLinear(y, depth - 1); });
}

bool isWhole(Value x) {
  const auto result = dyn_cast<mlir::OpResult>(sourceOf(x));
  if (!result || !isFloat32(x))
    return false;
  // Its results are boxes, classes, scores and their count.
  if (isa<DetectOp>(result.getOwner()))
    return result.getResultNumber() % 2 == 1;
  return isa<CastOp>(result.getOwner()) && isInteger(dtypeOf(result.getOwner()->getOperand(0)));
}

/// Looks at all that lies between the last layers and the output.
void findChoices(Value output, OutputKind &kind) {
  llvm::SetVector<Operation *> reached;
  auto reach = [&](Value x) {
    if (Operation *op = x.getDefiningOp(); op && !isConstant(op) && !Layer(op) && !isa<ShapeOp>(op))
      reached.insert(op);
  };
  reach(output);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i];
    bool chooses = false;
    bool hasLayers = false;
    op->walk([&](Operation *inner) {
      chooses |= isa<TopKOp, ArgReduceOp, NonMaxSuppressionOp, DetectOp>(inner);
      hasLayers |= static_cast<bool>(Layer(inner));
      llvm::for_each(inner->getOperands(), [&](Value x) {
        if (!op->isAncestor(x.getParentBlock()->getParentOp()))
          reach(x);
      });
    });
    kind.mayDiverge |= chooses && hasLayers && isa<WhileOp>(op);
    kind.isRanked |= chooses && !isa<ArgReduceOp>(op);
  }
}

} // namespace

SmallVector<OutputKind> kindsOf(FuncOp function) {
  constexpr int kDepth = 4;
  SmallVector<OutputKind> kinds;
  for (auto [output, port] :
       llvm::zip(function.front().back().getOperands(), outputsOf(function))) {
    OutputKind &kind = kinds.emplace_back();
    if (!findDType(output.getType()))
      continue;
    findChoices(output, kind);
    kind.isRanked &= !kind.mayDiverge;
    kind.mayBeBoxes = kind.isRanked && isFloat32(output) && hasRank(output) &&
                      rankOf(output) >= 2 &&
                      !isa_and_nonnull<TopKOp>(sourceOf(output).getDefiningOp());
    kind.isWhole = kind.isRanked && isWhole(output);
    kind.mayBeLogits = !kind.isRanked && (StringRef(port.name).contains_insensitive("logit") ||
                                          isLinear(output, kDepth));
  }
  return kinds;
}

} // namespace lathe::quant
