#include "Quantize/Masks.h"

#include "NN/IR/Quantization.h"
#include "NN/Transforms/Match.h"
#include "NN/Transforms/Rules.h"
#include "Quantize/Graph.h"

namespace lathe::quant {
namespace {

using namespace nn;

constexpr float kTamed = -256;
/// Anything below this is a mask, and no score.
constexpr float kHuge = -1000;
/// exp(-11) is under one step of a 16-bit probability.
constexpr float kRelevant = 11;

/// `x` with its masks tamed, or null if it has none.
Value tamed(Builder &b, Value x, int depth) {
  Operation *op = x.getDefiningOp();
  if (!op || !isFloat32(x) || depth == 0)
    return {};
  if (isConstant(x)) {
    const Tensor values = constantValue(x);
    return llvm::any_of(values.values<float>(), [](float value) { return value <= kHuge; })
               ? b.max(x, kTamed)
               : Value();
  }
  // mask * -1e9, or (1 - mask) * -1e9.
  if (const Affine affine(x); (affine.scale <= kHuge && affine.offset == 0) ||
                              (affine.offset <= kHuge && nearly(affine.scale, -affine.offset)))
    return b.mul(affine.offset == 0 ? affine.base : b.sub(1, affine.base), kTamed);
  const bool sums = matchBinary(x, Binary::Add) || matchBinary(x, Binary::Sub);
  if (op->getNumResults() != 1 || (!sums && !onlyMovesElements(op)))
    return {};
  Values operands(op->getOperands());
  if (matchBinary(x, Binary::Sub))
    if (const Affine affine(operands[1]); -affine.scale <= kHuge && affine.offset == 0)
      return b.add(operands[0], b.mul(affine.base, kTamed));
  for (auto [i, operand] : llvm::enumerate(operands))
    if (const Value found =
            i == 1 && matchBinary(x, Binary::Sub) ? Value() : tamed(b, operand, depth - 1))
      operand = found;
  return llvm::equal(operands, op->getOperands()) ? Value() : b.remake(op, operands)[0];
}

} // namespace

void tameMasks(ModuleOp module) {
  constexpr int kDepth = 8;
  module.walk([](SoftmaxOp softmax) {
    Operation *scores = softmax.getInput().getDefiningOp();
    if (softmax.getLog() || !scores)
      return;
    mlir::OpBuilder ops(softmax);
    Builder b(ops, scores->getLoc());
    if (const Value found = tamed(b, softmax.getInput(), kDepth))
      softmax.getInputMutable().assign(found);
  });
}

Tensor relevantScores(const Tensor &scores) {
  Tensor relevant(DType::F32, scores.shape());
  const int64_t width = scores.rank() > 0 ? scores.dim(-1) : 1;
  for (int64_t first = 0; first < scores.size(); first += width) {
    const ArrayRef<float> row = scores.values<float>().slice(first, width);
    const float top = *llvm::max_element(row);
    // A row that is masked throughout is even, wherever it is clipped.
    llvm::transform(row, relevant.mutableData<float>() + first,
                    [&](float x) { return top < kTamed / 2 ? 0 : std::max(x, top - kRelevant); });
  }
  return relevant;
}

} // namespace lathe::quant
