#include "Quantize/Masks.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Quantize/Graph.h"
#include "Quantize/Numerics/Summary.h"
#include "Transforms/Rules.h"
#include "llvm/ADT/SmallSet.h"

namespace lathe::quant {
namespace {

using namespace nn;

constexpr float kTamed = -256;
/// Anything below this is a mask, and no score.
constexpr float kHuge = -1000;
/// exp(-11) is under one step of a 16-bit probability.
constexpr float kRelevant = 11;
constexpr int kDepth = 8;

/// Whether `x` may well be all zeros and ones. Beside a large factor that would be a mask, where
/// anything that is computed from real numbers would be a score at a low temperature.
bool mayBeFlags(Value x, int depth) {
  Operation *op = x.getDefiningOp();
  if (isConstant(x))
    return llvm::all_of(constantValue(x).toDoubles(), [](double v) { return v == 0 || v == 1; });
  if (!op || isa<CastOp>(op))
    return true;
  const bool combines = onlyMovesElements(op) || matchBinary(x, Binary::Mul) ||
                        (matchBinary(x, Binary::Sub) && isConstant(op->getOperand(0)));
  if (const Affine affine(x); depth > 0 && affine.scale == -1 && affine.offset == 1)
    return mayBeFlags(affine.base, depth - 1);
  return depth > 0 && combines && llvm::all_of(op->getOperands(), [&](Value operand) {
           return !isFloat32(operand) || mayBeFlags(operand, depth - 1);
         });
}

/// A mask's fillers are all alike, or sums of two. Biases at a low temperature are not.
bool holdsFillers(const Tensor &values) {
  llvm::SmallSet<float, 4> huge;
  for (const float value : values.values<float>())
    if (value <= kHuge && value > -kEndless / 2 && huge.insert(value).second && huge.size() > 2)
      return false;
  return llvm::any_of(values.values<float>(), [](float value) { return value <= kHuge; });
}

/// `x` with its masks tamed, or null if it has none. A mask `isAdded` to something.
Value tamed(Builder &b, Value x, int depth, bool isAdded) {
  Operation *op = x.getDefiningOp();
  if (!op || !isFloat32(x) || depth == 0)
    return {};
  if (isConstant(x))
    return holdsFillers(constantValue(x)) ? b.max(x, kTamed) : Value();
  // mask * -1e9, or (1 - mask) * -1e9.
  if (const Affine affine(x); (affine.scale <= kHuge && affine.offset == 0) ||
                              (affine.offset <= kHuge && nearly(affine.scale, -affine.offset)))
    return isAdded && mayBeFlags(affine.base, kDepth)
               ? b.mul(affine.offset == 0 ? affine.base : b.sub(1, affine.base), kTamed)
               : Value();
  const bool sums = matchBinary(x, Binary::Add) || matchBinary(x, Binary::Sub);
  if (op->getNumResults() != 1 || (!sums && !onlyMovesElements(op)))
    return {};
  Values operands(op->getOperands());
  if (matchBinary(x, Binary::Sub))
    if (const Affine affine(operands[1]);
        -affine.scale <= kHuge && affine.offset == 0 && mayBeFlags(affine.base, kDepth))
      return b.add(operands[0], b.mul(affine.base, kTamed));
  for (auto [i, operand] : llvm::enumerate(operands))
    if (const Value found = i == 1 && matchBinary(x, Binary::Sub)
                                ? Value()
                                : tamed(b, operand, depth - 1, isAdded || sums))
      operand = found;
  return llvm::equal(operands, op->getOperands()) ? Value() : b.remake(op, operands)[0];
}

bool holdsTamedMask(Value x, int depth) {
  Operation *op = x.getDefiningOp();
  if (!op || !isFloat32(x) || depth < 0)
    return false;
  if (isConstant(x))
    return llvm::is_contained(constantValue(x).values<float>(), kTamed);
  return (isa<BinaryOp>(op) || onlyMovesElements(op)) &&
         llvm::any_of(op->getOperands(), [&](Value y) { return holdsTamedMask(y, depth - 1); });
}

} // namespace

Values mirrorBeforeMaxPool(Builder &b, PadOp op) {
  const std::optional<Shape> amounts = constantInts(op.getAmounts());
  const std::optional<double> filler = uniformValue(op->getOperand(2));
  if (!amounts || amounts->size() != 8 || !filler || *filler > -kEndless || !isFloat32(op))
    return {};
  // A window that sees a mirrored pixel must see the pixel itself.
  auto hidesMirror = [&](Operation *user) {
    auto pool = dyn_cast<PoolOp>(user);
    return pool && pool.getKind() == Reduction::Max && pool.getPadding() == Padding::Valid &&
           llvm::all_of(llvm::seq(8), [&](int i) {
             const int axis = i / 2;
             const int64_t window = axis == 1 || axis == 2 ? pool.getWindow()[axis - 1] : 1;
             return (*amounts)[i] <=
                    std::min(window / 2, std::max<int64_t>(dimOf(op.getInput(), axis), 1));
           });
  };
  if (!llvm::all_of(op->getUsers(), hidesMirror))
    return {};
  return b.make<MirrorPadOp>(op.getInput(), op.getAmounts(), Mirror::Symmetric);
}

bool isMasked(Value scores) { return holdsTamedMask(scores, kDepth); }

void tameMasks(ModuleOp module) {
  module.walk([](SoftmaxOp softmax) {
    Operation *scores = softmax.getInput().getDefiningOp();
    if (softmax.getLog() || !scores)
      return;
    mlir::OpBuilder ops(softmax);
    Builder b(ops, scores->getLoc());
    if (const Value found = tamed(b, softmax.getInput(), kDepth, false))
      softmax.getInputMutable().assign(found);
  });
}

Tensor relevantScores(const Tensor &scores, bool mayBeMasked) {
  Tensor relevant(DType::F32, scores.shape());
  const int64_t width = scores.rank() > 0 ? scores.dim(-1) : 1;
  for (int64_t first = 0; first < scores.size(); first += width) {
    const ArrayRef<float> row = scores.values<float>().slice(first, width);
    const float top = *llvm::max_element(row);
    // A row that is masked throughout is even, wherever it is clipped.
    llvm::transform(row, relevant.mutableData<float>() + first, [&](float x) {
      return mayBeMasked && top < kTamed / 2 ? 0 : std::max(x, top - kRelevant);
    });
  }
  return relevant;
}

} // namespace lathe::quant
