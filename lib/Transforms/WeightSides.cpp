// XNNPACK copies the second operand of a product into panels of 8 to 32 columns, and walks the
// first in tiles of 6 or 7 rows. With few tokens and wide layers, it is better that the tokens be
// the columns: they fill their panels and stay in the cache, and the weights are read once, in
// place.
#include "Dialect/NN/Analysis/Attention.h"
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Transforms/Passes.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

// With more tokens, fewer features or a panel that is not full, it is slower at some sizes.
constexpr int64_t kWidestPanel = 32;
constexpr int64_t kMostTokens = 128;
constexpr int64_t kLeastWidth = 512;
/// A layer that widens more, as to a vocabulary, loses more in the transpose of its result.
constexpr int64_t kMostWidening = 8;

/// Each turned product costs an operator or two, which the rewrites of attention have saved.
bool isFloatTransformer(FuncOp function) {
  bool attends = false;
  bool isFloat = true;
  function.walk([&](Operation *op) {
    attends |= isa<SoftmaxOp>(op) && isAttention(cast<SoftmaxOp>(op));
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
  const int64_t outputs = dimOf(op, side == 0 ? -2 : -1);
  const int64_t inputs = dimOf(weights, 0) + dimOf(weights, 1) - outputs;
  return count > 0 && count % kWidestPanel == 0 && count <= kMostTokens &&
         std::min(inputs, outputs) >= kLeastWidth && outputs <= kMostWidening * inputs &&
         elementCount(shapeOf(op)) == count * outputs;
}

/// a * b -> transpose(transpose(b) * transpose(a)), with weights [outputs, inputs] on either side.
Value turnAround(Builder &b, MatmulOp op, unsigned side) {
  if (side == 0 ? op.getTransposeInput() : !op.getTransposeWeights()) {
    op->setOperand(side, b.transpose(op->getOperand(side), {1, 0}));
    side == 0 ? op.setTransposeInput(false) : op.setTransposeWeights(true);
  }
  return addEpilogue(b, Layer(op), b.moveAxis(reversed(b, op), -1, -2));
}

/// The bare product that alone makes `value`, if that is [1..., heads, rows, columns].
MatmulOp productOfHeads(Value value) {
  MatmulOp op = matchBareProduct(value);
  return op && specOf(op).isStatic() && rankOf(op) >= 3 &&
                 elementCount(Dims(shapeOf(op)).drop_back(3)) == 1
             ? op
             : nullptr;
}

Shape headsAfterTokens(int64_t rank) {
  return concatDims({iota(0, rank - 3), {rank - 2, rank - 3, rank - 1}});
}

/// `op` on tokens that are the elements of `elements`, in the other layout than before.
Value withTransposedTokens(Builder &b, MatmulOp op, Value elements) {
  Shape shape = shapeOf(op.getWeights());
  std::swap(shape.end()[-1], shape.end()[-2]);
  return withSwappedOperand(b, op, 1, b.reshape(elements, shape));
}

/// Heads that are computed as [features, tokens] are joined without a transpose.
Values joinHeadsAsColumns(Builder &b, MatmulOp op) {
  auto join = matchSole<ReshapeOp>(op.getWeights());
  auto swap = join ? matchSole<TransposeOp>(join.getInput()) : nullptr;
  MatmulOp heads = swap ? productOfHeads(swap.getInput()) : nullptr;
  if (!heads || !gains(op, 0) || !op.getTransposeWeights() || !heads.getTransposeWeights() ||
      constantInts(swap.getOrder()) != headsAfterTokens(rankOf(heads)) ||
      dimOf(heads, -2) != dimOf(op, -1))
    return decline("it is no wide product of joined heads");
  return withTransposedTokens(b, op, reversed(b, heads));
}

/// Undoes that, since a layer wants its tokens as rows.
MatmulOp joinHeadsAsRows(MatmulOp op) {
  auto join = matchSole<ReshapeOp>(op.getWeights());
  MatmulOp heads = join ? productOfHeads(join.getInput()) : nullptr;
  if (!heads || op.getTransposeWeights() || dimOf(heads, -1) != dimOf(op, -1))
    return op;
  mlir::IRRewriter rewriter(op);
  Builder b(rewriter, heads.getLoc());
  const Value rows = b.transpose(reversed(b, heads), headsAfterTokens(rankOf(heads)));
  b.location = op.getLoc();
  const Value product = withTransposedTokens(b, op, rows);
  rewriter.replaceOp(op, product);
  return product.getDefiningOp<MatmulOp>();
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
    if (side == 0)
      op = joinHeadsAsRows(op);
    mlir::IRRewriter rewriter(op);
    Builder b(rewriter, op.getLoc());
    rewriter.replaceOp(op, turnAround(b, op, side));
  }
  Rules rules;
  addLayoutRules(rules);
  addTransposeRules(rules);
  addHeadTransposeRules(rules);
  rules.add<joinHeadsAsColumns>();
  rewrite(module, rules);
}

} // namespace

void putWeightsFirst(ModuleOp module) { moveWeightsFrom(1, module); }

void putWeightsLast(ModuleOp module) { moveWeightsFrom(0, module); }

} // namespace lathe::nn
