#include "Dialect/NN/Analysis/Attention.h"
#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

/// XNNPACK splits into at most this many parts.
constexpr size_t kMaxParts = 4;

bool isProjection(MatmulOp op) {
  return op && !op.getTransposeInput() && isRealFloat(op) && rankOf(op.getWeights()) == 2 &&
         isConstant(op.getWeights()) && op.getWeights().hasOneUse() &&
         (!op.getBias() || isConstant(op.getBias())) && op->hasOneUse() &&
         isa<ReshapeOp>(*op->user_begin());
}

/// Products of one input with weights of one shape, each then cut into heads -> one product, split.
Values mergeProjections(Builder &b, MatmulOp op) {
  if (!isProjection(op))
    return decline("it is no projection into heads");
  SmallVector<MatmulOp> group;
  for (Operation *user : op.getInput().getUsers())
    if (auto other = dyn_cast<MatmulOp>(user);
        isProjection(other) && other->getBlock() == op->getBlock() &&
        other.getInput() == op.getInput() && other.getActivation() == op.getActivation() &&
        other.getTransposeWeights() == op.getTransposeWeights() &&
        other.getWeights().getType() == op.getWeights().getType())
      group.push_back(other);
  llvm::sort(group, [](MatmulOp x, MatmulOp y) { return x->isBeforeInBlock(y); });
  if (group.size() < 2 || group.size() > kMaxParts || group[0] != op)
    return decline("it is not the first of two to four like projections");

  const Layer first(op);
  Values weights;
  Values biases;
  for (MatmulOp member : group) {
    weights.push_back(hoistConstant(b, member.getWeights()));
    biases.push_back(member.getBias() ? hoistConstant(b, member.getBias())
                                      : b.fill(b.ints(first.channels()), dtypeOf(op), 0));
  }
  const bool hasBias = llvm::any_of(group, [](MatmulOp m) { return m.getBias() != nullptr; });
  const Value merged = first.rebuild(b, b.concat(weights, first.channelAxis()),
                                     hasBias ? b.concat(biases, 0) : Value(), op.getActivation());
  return splitInstead(b, op, llvm::to_vector_of<Operation *>(group), merged, -1);
}

/// The users of an equal split's parts, if all do the same as `op`, and `op` is the first of them.
SmallVector<Operation *> alikeOnEachPart(Operation *op, SplitOp split) {
  if (!split || split.getSizes() || split->getNumResults() < 2 || !hasRank(split.getInput()))
    return {};
  SmallVector<Operation *> users;
  for (const Value part : split.getParts()) {
    Operation *user = part.hasOneUse() ? *part.user_begin() : nullptr;
    if (!user || user->getName() != op->getName() || user->getOperand(1) != op->getOperand(1) ||
        user->getBlock() != op->getBlock() || user->isBeforeInBlock(op))
      return {};
    users.push_back(user);
  }
  return users;
}

/// split, then the same reshape of the last axis on each part -> reshape, then split.
Values reshapeBeforeSplit(Builder &b, ReshapeOp op) {
  auto split = op.getInput().getDefiningOp<SplitOp>();
  const SmallVector<Operation *> users = alikeOnEachPart(op, split);
  if (users.empty() || !hasRank(op) || dimOf(op.getInput(), -1) <= 0 ||
      resolveAxis(split.getAxis(), rankOf(split.getInput())) != rankOf(split.getInput()) - 1)
    return decline("the parts of a last-axis split are not all reshaped alike");
  const Shape shape = shapeOf(op);
  for (int64_t axis = rankOf(op) - 1; axis >= 0; --axis) {
    Shape tail(Dims(shape).drop_front(axis));
    if (elementCount(tail) != dimOf(op.getInput(), -1))
      continue;
    tail[0] *= static_cast<int64_t>(users.size());
    const Value whole = b.reshape(split.getInput(),
                                  b.concat({b.slice(op.getShape(), 0, 0, axis), b.ints(tail)}, 0));
    return splitInstead(b, op, users, whole, axis);
  }
  return decline("no axis of the result lines up with the split");
}

/// split, then the same transpose on each part -> transpose, then split.
Values transposeBeforeSplit(Builder &b, TransposeOp op) {
  auto split = op.getInput().getDefiningOp<SplitOp>();
  const SmallVector<Operation *> users = alikeOnEachPart(op, split);
  const std::optional<Shape> order = constantInts(op.getOrder());
  if (users.empty() || !order)
    return decline("the parts of a split are not all transposed alike");
  const int64_t axis = resolveAxis(split.getAxis(), rankOf(op));
  return splitInstead(b, op, users, b.transpose(split.getInput(), *order),
                      inversePermutation(*order)[axis]);
}

/// The select that alone uses `probabilities`, if it sets those to 0 that `masking` masked before.
SelectOp zeroingAfter(SoftmaxOp probabilities, SelectOp masking, unsigned keptSide) {
  auto select =
      probabilities->hasOneUse() ? dyn_cast<SelectOp>(*probabilities->user_begin()) : nullptr;
  if (!select || probabilities.getLog() || select.getCondition() != masking.getCondition() ||
      select->getOperand(keptSide) != probabilities.getResult())
    return nullptr;
  const Value zero = select->getOperand(3 - keptSide);
  return uniformValue(zero) == 0 && broadcastsInto(zero, probabilities) ? select : nullptr;
}

/// softmax(select(mask, scores, c)) -> softmax(scores + select(mask, 0, c)), and a product for a
/// select after it. The selects are then as small as the mask and shared by all layers, and the
/// layers stay on XNNPACK, which has no select.
Values addMask(Builder &b, SoftmaxOp op) {
  // Any ordinary score vanishes in the rounding of a sum with a filler this large.
  constexpr double kSwamping = 1e30;
  // With this one it only loses its share, which is enough if a row that is all masked is zeroed.
  constexpr double kSuppressing = 1e8;
  // Below this many scores, the select costs less than the two ops that replace it.
  constexpr int64_t kMany = 4096;
  auto select = matchSole<SelectOp>(op.getInput());
  if (!select || dtypeOf(op) != DType::F32)
    return decline("its float32 input is no select of its own");
  const bool keepsTrue = isScores(select.getOnTrue());
  const Value scores = select->getOperand(keepsTrue ? 1 : 2);
  const Value filler = select->getOperand(keepsTrue ? 2 : 1);
  const std::optional<double> number = uniformValue(filler);
  if (!number || (!keepsTrue && !isScores(scores)) || !broadcastsInto(filler, scores) ||
      (!isConstant(select.getCondition()) &&
       specOf(select.getCondition()) == Spec{DType::Bool, specOf(scores).shape}))
    return decline(
        "the select does not put a constant beside finite scores, or its mask is as large");
  const bool swamps = *number <= -kSwamping;
  const bool areFew = specOf(scores).isStatic() && elementCount(shapeOf(scores)) < kMany;
  if (!swamps && areFew)
    return decline("the select is small enough to be cheaper");
  auto choose = [&](double kept, double masked) {
    return b.select(select.getCondition(), b.scalar(DType::F32, keepsTrue ? kept : masked),
                    keepsTrue ? masked : kept);
  };
  const SelectOp zeroing =
      !areFew && *number <= -kSuppressing ? zeroingAfter(op, select, keepsTrue ? 1 : 2) : nullptr;
  if (!zeroing)
    return b.remake(op, b.add(swamps ? scores : b.mul(scores, choose(1, 0)), choose(0, *number)));
  // A finite filler, as a product would not hide the NaNs of a row that is all masked.
  const Value probabilities =
      b.remake(op, b.add(scores, choose(0, std::max(*number, -kSwamping))))[0];
  mlir::IRRewriter(b.ops).replaceOp(zeroing, b.mul(probabilities, choose(1, 0)));
  return probabilities;
}

} // namespace

void addMaskRules(Rules &rules) { rules.add<addMask>(); }

void addProjectionRules(Rules &rules) {
  rules.add<mergeProjections>();
  rules.add<reshapeBeforeSplit>();
  rules.add<transposeBeforeSplit>();
}

} // namespace lathe::nn
