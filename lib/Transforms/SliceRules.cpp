#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Kernels/UnaryKind.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

/// slice(slice(x)) -> slice(x)
Values mergeSlices(Builder &b, SliceOp op) {
  auto inner = op.getInput().getDefiningOp<SliceOp>();
  std::optional<Shape> starts = inner ? constantInts(inner.getStarts()) : std::nullopt;
  const std::optional<Shape> further = constantInts(op.getStarts());
  if (!starts || !further || !specOf(inner).isStatic() || !specOf(op).isStatic())
    return decline("the starts or sizes are open");
  for (auto [start, step] : llvm::zip(*starts, *further))
    start += step;
  return b.make<SliceOp>(inner.getInput(), b.ints(*starts), b.ints(shapeOf(op)));
}

/// slice(concat(x, y)) -> slice(y), if it lies within that part.
Values sliceThePart(Builder &b, SliceOp op) {
  auto concat = op.getInput().getDefiningOp<ConcatOp>();
  std::optional<Shape> starts = concat ? constantInts(op.getStarts()) : std::nullopt;
  if (!starts || !specOf(op).isStatic())
    return decline("its starts or sizes are open");
  const int64_t axis = resolveAxis(concat.getAxis(), rankOf(op));
  for (const Value part : concat.getParts()) {
    const int64_t length = dimOf(part, axis);
    if (length == kDynamic || (*starts)[axis] < 0)
      return decline("a part's size is dynamic");
    if ((*starts)[axis] + dimOf(op, axis) <= length)
      return b.make<SliceOp>(part, b.ints(*starts), b.ints(shapeOf(op)));
    (*starts)[axis] -= length;
  }
  return decline("it takes from more than one part");
}

/// concat(split(x)) and stack(unstack(x)) -> x
template <typename Join, typename Cut>
Values dropRejoining(Builder &, Join op) {
  auto cut = op.getParts()[0].template getDefiningOp<Cut>();
  if (!cut || !hasRank(op) || !llvm::equal(cut.getParts(), op.getParts()) ||
      resolveAxis(cut.getAxis(), rankOf(op)) != resolveAxis(op.getAxis(), rankOf(op)))
    return decline("it does not rejoin all parts of one cut");
  return cut.getInput();
}

/// reshape(stack(x, y)) -> concat(x, y), if it merges the new axis with the next.
Values concatForStack(Builder &b, ReshapeOp op) {
  auto stack = matchSole<StackOp>(op.getInput());
  if (!stack || !isRealFloat(op) || !hasRank(stack) || !canReshapeLike(op))
    return decline("it is no reshape of stacked floats");
  const int64_t axis = resolveAxis(stack.getAxis(), rankOf(stack));
  Shape merged = shapeOf(stack);
  if (axis + 1 == rankOf(stack) || merged[axis + 1] <= 0)
    return decline("it does not merge the new axis with the next");
  merged[axis + 1] *= merged[axis];
  merged.erase(merged.begin() + axis);
  return merged == shapeOf(op) ? b.concat(stack.getParts(), axis) : Values();
}

/// concat(-x, y) * c -> concat(x, y) * c with the signs in it: a rotary embedding.
Values negateTheFactor(Builder &b, BinaryOp op) {
  auto concat = matchBinary(op, Binary::Mul) ? matchSole<ConcatOp>(op.getLhs()) : nullptr;
  auto negated = [](Value part) {
    return part.hasOneUse() ? matchUnary(part, Unary::Neg) : Value();
  };
  if (!concat || !isRealFloat(op) || !hasRank(concat) || !isConstant(op.getRhs()) ||
      llvm::none_of(concat.getParts(), [&](Value part) { return bool(negated(part)); }))
    return decline("it is no constant times a concat with a negated part");
  const int64_t axis = resolveAxis(concat.getAxis(), rankOf(concat)) - rankOf(concat);
  // The constant must not grow.
  if (rankOf(op.getRhs()) < -axis || dimOf(op.getRhs(), axis) != dimOf(concat, axis) ||
      !llvm::all_of(concat.getParts(), [&](Value x) { return hasRank(x) && dimOf(x, axis) > 0; }))
    return decline("the constant does not run along the joined axis");
  Values parts;
  Values signs;
  for (const Value part : concat.getParts()) {
    parts.push_back(negated(part) ? negated(part) : part);
    signs.push_back(b.fill(b.ints(dimOf(part, axis)), dtypeOf(op), negated(part) ? -1 : 1));
  }
  return b.mul(b.concat(parts, axis),
               b.mul(op.getRhs(), withTrailingAxes(b, b.concat(signs, 0), -axis)));
}

/// A split by sizes that are all equal -> an equal split, which XNNPACK takes.
Values splitEqually(Builder &b, SplitOp op) {
  const auto lengths =
      llvm::map_to_vector(op.getParts(), [&](Value part) { return dimOf(part, op.getAxis()); });
  if (!isConstant(op.getSizes()) || lengths[0] <= 0 || !llvm::all_equal(lengths))
    return decline("its parts are not equal");
  return b.makeSeveral<SplitOp>(lengths.size(), op.getInput(), Value(), op.getAxis());
}

/// The axis that `op` cuts, if it takes all of every other one.
std::optional<int64_t> cutAxisOf(SliceOp op) {
  if (!op || !isConstant(op.getStarts()) || !isConstant(op.getSizes()) ||
      !specOf(op.getInput()).isStatic() || !specOf(op).isStatic())
    return std::nullopt;
  const auto cut = llvm::filter_to_vector(iota(0, rankOf(op)), [&](int64_t axis) {
    return dimOf(op, axis) != dimOf(op.getInput(), axis);
  });
  return cut.size() == 1 ? std::optional(cut[0]) : std::nullopt;
}

/// Two to four equal slices that cover an axis -> one split: the gates of a recurrent cell.
Values splitForSlices(Builder &b, SliceOp op) {
  const std::optional<int64_t> axis = dtypeOf(op) == DType::F32 ? cutAxisOf(op) : std::nullopt;
  const int64_t length = axis ? dimOf(op, *axis) : 0;
  const int64_t whole = axis ? dimOf(op.getInput(), *axis) : 0;
  if (length == 0 || whole % length != 0 || whole / length > 4)
    return decline("it is not one of up to four equal parts");
  SmallVector<Operation *> slices(whole / length);
  for (Operation *user : op.getInput().getUsers()) {
    auto other = dyn_cast<SliceOp>(user);
    if (!other || other->getBlock() != op->getBlock() || other.getType() != op.getType() ||
        other->isBeforeInBlock(op) || cutAxisOf(other) != axis)
      continue;
    if (const int64_t start = constantValue(other.getStarts()).toInts()[*axis]; start % length == 0)
      slices[start / length] = other;
  }
  if (llvm::is_contained(slices, nullptr) || !llvm::is_contained(slices, op))
    return decline("the other parts are not all taken");
  return splitInstead(b, op, slices, op.getInput(), *axis);
}

/// A gather of constant neighbours -> a slice, which XNNPACK takes.
Values sliceForGather(Builder &b, GatherOp op) {
  const Value x = op.getInput();
  const std::optional<Shape> places = constantInts(op.getIndices());
  if (!places || places->empty() || rankOf(op.getIndices()) != 1 || op.getBatchRank() != 0 ||
      !hasRank(x) || rankOf(x) > 4 || dtypeOf(x) != DType::F32)
    return decline("it is no constant gather of float32 on up to four axes");
  const int64_t first = places->front();
  const auto count = static_cast<int64_t>(places->size());
  if (first < 0 || places->back() >= dimOf(x, op.getAxis()) ||
      places->back() != first + count - 1 || *places != iota(first, first + count))
    return decline("its indices are not consecutive");
  return b.slice(x, op.getAxis(), first, count);
}

/// A scatter of one slice -> update_slice. LiteRT's scatter only fills zeros, so the other
/// spelling of a cache update passes over the whole cache several times.
Values updateOneSlice(Builder &b, ScatterNdOp op) {
  const Value x = op.getInput();
  if (op.getCombine() || op.getOutOfRange() == OutOfRange::Zero || !hasRank(x) || rankOf(x) > 5 ||
      !specOf(op.getIndices()).isStatic() || !hasRank(op.getUpdates()) || isConstant(x) ||
      dtypeOf(x) != DType::F32)
    return decline("it does not replace slices of a computed tensor");
  const int64_t depth = dimOf(op.getIndices(), -1);
  if (depth == 0 || elementCount(shapeOf(op.getIndices())) != depth)
    return decline("it has more than one index");
  const Value starts = b.concat(
      {b.reshape(b.asInts(op.getIndices()), depth), b.ints(Shape(rankOf(x) - depth, 0))}, 0);
  const Value box = b.concat({b.ints(Shape(depth, 1)), sizesOf(b, x, depth)}, 0);
  return b.make<UpdateSliceOp>(x, b.reshape(op.getUpdates(), box), starts);
}

/// pad(pad(x, c), c) -> pad(x, c)
Values mergePadding(Builder &b, PadOp op) {
  auto inner = matchSole<PadOp>(op.getInput());
  if (!inner || inner.getValue() != op.getValue() || !isConstant(inner.getAmounts()) ||
      !isConstant(op.getAmounts()))
    return decline("no constant pad with the same value comes before it");
  return b.make<PadOp>(inner.getInput(), b.add(inner.getAmounts(), op.getAmounts()), op.getValue());
}

} // namespace

void addSliceRules(Rules &rules) {
  rules.add<mergeSlices>();
  rules.add<sliceThePart>();
  rules.add<dropRejoining<ConcatOp, SplitOp>>();
  rules.add<dropRejoining<StackOp, UnstackOp>>();
  rules.add<concatForStack>();
  rules.add<negateTheFactor>();
  rules.add<splitEqually>();
  rules.add<splitForSlices>();
  rules.add<sliceForGather>();
  rules.add<updateOneSlice>();
  rules.add<mergePadding>();
}

} // namespace lathe::nn
