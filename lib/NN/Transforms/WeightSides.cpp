// XNNPACK copies the second operand of a product into panels of 8 to 32 columns, and walks the
// first in tiles of 6 or 7 rows. With few tokens and wide layers, it is better that the tokens be
// the columns: they fill their panels and stay in the cache, and the weights are read once, in
// place.
#include "NN/IR/Quantization.h"
#include "NN/Transforms/Layer.h"
#include "NN/Transforms/Passes.h"
#include "NN/Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

// With more tokens, fewer features or a panel that is not full, the usual form is as fast or
// faster.
constexpr int64_t kWidestPanel = 32;
constexpr int64_t kMostTokens = 128;
constexpr int64_t kLeastWidth = 512;
/// A larger result leaves the cache before its bias is added.
constexpr int64_t kMostResults = 1 << 21;

/// Each turned product costs an operator or two, which the rewrites of attention have saved.
bool isFloatTransformer(FuncOp function) {
  bool attends = false;
  bool isFloat = true;
  function.walk([&](Operation *op) {
    attends |= isa<SoftmaxOp>(op) && llvm::any_of(op->getUsers(), llvm::IsaPred<MatmulOp>);
    isFloat &= !isQuantizedFamily(op);
  });
  return attends && isFloat;
}

/// Whether `op` multiplies one matrix of tokens by the weights at `side`, at sizes that gain.
bool gains(MatmulOp op, unsigned side) {
  const Value weights = op->getOperand(side);
  const Value tokens = op->getOperand(1 - side);
  if (!isConstant(weights) || isConstant(tokens) || dtypeOf(op) != DType::F32 ||
      rankOf(weights) != 2 || !specOf(op).isStatic())
    return false;
  const int64_t count = dimOf(op, side == 0 ? -1 : -2);
  const int64_t results = elementCount(shapeOf(op));
  return count > 0 && count % kWidestPanel == 0 && count <= kMostTokens &&
         std::min(dimOf(weights, 0), dimOf(weights, 1)) >= kLeastWidth &&
         results == dimOf(op, -1) * dimOf(op, -2) && results <= kMostResults;
}

/// a * b -> transpose(transpose(b) * transpose(a)), with weights [outputs, inputs] on either side.
Value turnAround(Builder &b, MatmulOp op, unsigned side) {
  const bool hasOutputsFirst = side == 0 ? !op.getTransposeInput() : op.getTransposeWeights();
  const Value stored = op->getOperand(side);
  const Value weights = hasOutputsFirst ? stored : b.transpose(stored, {1, 0});
  const Value turned = side == 0
                           ? b.matmul(op.getWeights(), weights, !op.getTransposeWeights(), true)
                           : b.matmul(weights, op.getInput(), false, !op.getTransposeInput());
  return addEpilogue(b, Layer(op), b.moveAxis(turned, -1, -2));
}

void moveWeightsFrom(unsigned side, ModuleOp module) {
  SmallVector<MatmulOp> products;
  for (FuncOp function : module.getOps<FuncOp>())
    if (isFloatTransformer(function))
      function.walk([&](MatmulOp op) {
        if (gains(op, side))
          products.push_back(op);
      });
  if (products.empty())
    return;
  for (MatmulOp op : products) {
    mlir::IRRewriter rewriter(op);
    Builder b(rewriter, op.getLoc());
    rewriter.replaceOp(op, turnAround(b, op, side));
  }
  Rules rules;
  addLayoutRules(rules);
  addTransposeRules(rules);
  addHeadTransposeRules(rules);
  rewrite(module, rules);
}

} // namespace

void putWeightsFirst(ModuleOp module) { moveWeightsFrom(1, module); }

void putWeightsLast(ModuleOp module) { moveWeightsFrom(0, module); }

} // namespace lathe::nn
