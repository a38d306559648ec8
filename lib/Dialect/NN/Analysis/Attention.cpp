#include "Dialect/NN/Analysis/Attention.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Signs.h"

namespace lathe::nn {
namespace {

/// Whether nothing on the way to `value` makes NaN of padding, as the norm of a row of zeros does.
bool staysFinite(Value value) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (!op || !isRealFloat(reached[i]))
      continue;
    if (op->walk([](Operation *inner) {
            return hasPole(inner) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
          }).wasInterrupted())
      return false;
    reached.insert_range(op->getOperands());
  }
  return true;
}

bool comesFromProduct(Value x, int depth) {
  Operation *op = x.getDefiningOp();
  if (isa_and_nonnull<MatmulOp>(op))
    return llvm::none_of(op->getOperands().take_front(2), [](Value y) { return isConstant(y); });
  return depth > 0 && (onlyPermutes(op) || axisMapOf(op) == AxisMap::Elementwise) &&
         llvm::any_of(op->getOperands(), [&](Value y) { return comesFromProduct(y, depth - 1); });
}

} // namespace

bool isScores(Value value) {
  constexpr double kLargestBias = 1e5;
  for (;;) {
    const Affine scaled(value);
    Operation *source = scaled.base.getDefiningOp();
    if (!std::isfinite(scaled.scale) || !std::isfinite(scaled.offset))
      return false;
    BinaryOp sum = matchBinary(scaled.base, Binary::Add);
    const bool addsBias = sum && isConstant(sum.getRhs()) &&
                          llvm::all_of(constantValue(sum.getRhs()).toDoubles(),
                                       [](double bias) { return std::abs(bias) < kLargestBias; });
    if (!addsBias && !isa_and_nonnull<ReshapeOp, TransposeOp>(source))
      return isa_and_nonnull<MatmulOp>(source) && staysFinite(scaled.base);
    value = source->getOperand(0);
  }
}

bool isAttention(SoftmaxOp softmax) {
  constexpr int kDepth = 6;
  return !softmax.getLog() && comesFromProduct(softmax.getInput(), kDepth);
}

} // namespace lathe::nn
