#include "Dialect/NN/Analysis/Layer.h"
#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/Build/Idioms.h"
#include "Transforms/RuleSets.h"

namespace lathe::nn {
namespace {

std::optional<Shape> orderOf(Value value) {
  auto op = value.getDefiningOp<TransposeOp>();
  return op && !isConstant(value) ? constantInts(op.getOrder()) : std::nullopt;
}

bool swapsLastAxes(Value transposed) {
  std::optional<Shape> order = orderOf(transposed);
  if (!order || order->size() < 2)
    return false;
  std::swap(order->end()[-1], order->end()[-2]);
  return llvm::is_sorted(*order);
}

bool isUsedOnlyBy(Value value, Operation *op) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) { return user == op; });
}

/// The operands as they were before a transpose by `order`; nothing unless each is such a
/// transpose or a constant.
Values untransposed(Builder &b, ValueRange operands, const Shape &order) {
  const auto rank = static_cast<int64_t>(order.size());
  if (!llvm::all_of(operands, [&](Value operand) {
        return isConstant(operand) ? rankOf(operand) <= rank : orderOf(operand) == order;
      }))
    return {};
  Values sources;
  for (const Value operand : operands) {
    if (!isConstant(operand))
      sources.push_back(operand.getDefiningOp()->getOperand(0));
    else if (rankOf(operand) == 0)
      sources.push_back(operand);
    else
      sources.push_back(b.transpose(withRank(b, operand, rank), inversePermutation(order)));
  }
  return sources;
}

/// f(transpose(x), transpose(y)) -> transpose(f(x, y)), for an elementwise f. Layout
/// propagation has no reason to, but f may then fold into the layer before it.
Values sinkTranspose(Builder &b, Operation *op) {
  if (!keepsMovableDType(op))
    return decline("it changes to a dtype that is harder to move");
  for (const Value operand : op->getOperands()) {
    const std::optional<Shape> order = orderOf(operand);
    // The transpose must not grow, nor be needed twice.
    if (!order || !isUsedOnlyBy(operand, op) || !llvm::all_of(op->getOperands(), [&](Value other) {
          return specOf(other).shape == specOf(operand).shape || broadcastsInto(other, operand);
        }))
      continue;
    const Values sources = untransposed(b, op->getOperands(), *order);
    if (sources.empty())
      return decline("no operand is transposed");
    return b.transpose(b.remake(op, sources)[0], *order);
  }
  return decline("its operands are not all transposed alike, or constant");
}

/// matmul(flatten(transpose(x)), w) -> matmul(flatten(x), w with its rows reordered)
Values transposeWeightsInstead(Builder &b, MatmulOp op) {
  auto flatten = matchSole<ReshapeOp>(op.getInput());
  const std::optional<Shape> order =
      flatten && flatten.getInput().hasOneUse() ? orderOf(flatten.getInput()) : std::nullopt;
  const Value weights = op.getWeights();
  if (!order || op.getTransposeInput() || !isConstant(weights) || !weights.hasOneUse() ||
      rankOf(weights) != 2 || elementCount(shapeOf(weights)) == 0)
    return decline("it is no dense layer of its own weights after a transpose");
  const int64_t axis = op.getTransposeWeights() ? 1 : 0;
  const Shape shape = shapeOf(flatten.getInput());
  for (size_t kept = 0; kept < shape.size(); ++kept) {
    const Dims row = Dims(shape).drop_front(kept);
    if (elementCount(row) == dimOf(weights, axis)) {
      const auto within = llvm::map_to_vector<6>(
          Dims(*order).drop_front(kept), [&](int64_t a) { return a - static_cast<int64_t>(kept); });
      const Value places = b.constant(Tensor::ofInts(DType::I32, row, iota(0, elementCount(row))));
      const Value rows = b.reshape(b.transpose(places, inversePermutation(within)), -1);
      Values operands(op->getOperands());
      operands[0] =
          b.reshape(flatten.getInput().getDefiningOp()->getOperand(0), flatten.getShape());
      operands[1] = b.gather(weights, rows, axis);
      return b.remake(op, operands);
    }
    if ((*order)[kept] != kept)
      break;
  }
  return decline("the transpose does not reorder a flattened image");
}

/// matmul(transpose(x), y) -> a matmul that transposes, where only the last two axes are swapped.
Values fuseTranspose(Builder &b, MatmulOp op) {
  for (const unsigned side : {0, 1}) {
    auto transpose = matchSole<TransposeOp>(op->getOperand(side));
    if (transpose && swapsLastAxes(transpose))
      return withSwappedOperand(b, op, side, transpose.getInput());
  }
  return decline("no operand has just its last two axes swapped");
}

/// reshape(transpose(reshape(x))) -> transpose(x), if the reshapes only merge the batch axes and
/// part them again, as PyTorch's exporter does with the keys of attention.
Values transposeUnmerged(Builder &b, ReshapeOp op) {
  auto merge = swapsLastAxes(op.getInput())
                   ? op.getInput().getDefiningOp()->getOperand(0).getDefiningOp<ReshapeOp>()
                   : nullptr;
  if (!merge || !hasRank(op) || !hasRank(merge.getInput()) || rankOf(merge.getInput()) < 2)
    return decline("it does not follow a reshape and a swap of the last two axes");
  SizeAnalysis analysis;
  Formulas sizes = analysis.dims(merge.getInput());
  const bool keepsMatrices =
      std::equal(sizes.end() - 2, sizes.end(), analysis.dims(merge).end() - 2);
  std::swap(sizes.end()[-1], sizes.end()[-2]);
  if (!keepsMatrices || sizes != analysis.dims(op))
    return decline("the reshapes change more than the batch axes");
  return b.moveAxis(merge.getInput(), -1, -2);
}

/// reshape(transpose(reshape(x))) -> transpose(reshape(x)), if the outer one only adds a batch
/// of 1.
Values addBatchBeforeTranspose(Builder &b, ReshapeOp op) {
  const Value input = op.getInput();
  const std::optional<Shape> order = input.hasOneUse() ? orderOf(input) : std::nullopt;
  auto inner = order ? matchSole<ReshapeOp>(input.getDefiningOp()->getOperand(0)) : nullptr;
  if (!inner || !specOf(op).isStatic() || shapeOf(op) != concatDims({{1}, shapeOf(input)}) ||
      rankOf(op) > 4)
    return decline("it does not just add a batch to a transpose of a reshape");
  Shape wider{0};
  for (const int64_t axis : *order)
    wider.push_back(axis + 1);
  return b.transpose(b.reshape(inner.getInput(), concatDims({{1}, shapeOf(inner)})), wider);
}

/// x * transpose(y) -> a product that swaps the last two axes itself, if the transpose then moves
/// whole rows. That is faster, and makes the transpose of the keys that of the queries.
Values transposeWholeRows(Builder &b, MatmulOp op) {
  const Value keys = op.getWeights();
  std::optional<Shape> order = keys.hasOneUse() ? orderOf(keys) : std::nullopt;
  if (!order || op.getTransposeWeights() || order->size() < 3 ||
      order->end()[-2] != rankOf(keys) - 1)
    return decline("its second operand is no transpose that splits rows");
  std::swap(order->end()[-1], order->end()[-2]);
  return withSwappedOperand(b, op, 1, b.transpose(keys.getDefiningOp()->getOperand(0), *order));
}

/// transpose(x * transpose(y)) -> y * transpose(x), where neither is a layer's weights.
Values reverseProduct(Builder &b, TransposeOp op) {
  MatmulOp product = swapsLastAxes(op) ? matchBareProduct(op.getInput()) : nullptr;
  if (!product || !product.getTransposeWeights() || isConstant(product.getInput()) ||
      isConstant(product.getWeights()))
    return decline("it does not transpose a product of two computed tensors");
  return reversed(b, product);
}

/// reshape(transpose(x)) -> transpose(reshape(x)), if it only cuts one axis into several.
Values cutBeforeTranspose(Builder &b, ReshapeOp op) {
  const Value input = op.getInput();
  const std::optional<Shape> order = orderOf(input);
  if (!order || !input.hasOneUse() || !specOf(input).isStatic() || !specOf(op).isStatic() ||
      rankOf(op) <= rankOf(input) || rankOf(op) > 5)
    return decline("it does not cut a transposed tensor of fixed sizes");
  const Shape before = shapeOf(input);
  const Shape after = shapeOf(op);
  const auto added = static_cast<int64_t>(after.size() - before.size());
  const int64_t cut = std::ranges::mismatch(before, after).in1 - before.begin();
  if (cut == rankOf(input) ||
      Dims(before).drop_front(cut + 1) != Dims(after).drop_front(cut + 1 + added))
    return decline("it changes more than one axis");
  const int64_t sourceAxis = (*order)[cut];
  Shape wider;
  for (const int64_t axis : *order)
    llvm::append_range(wider, iota(axis > sourceAxis ? axis + added : axis,
                                   axis >= sourceAxis ? axis + added + 1 : axis + 1));
  const Value source = input.getDefiningOp()->getOperand(0);
  return b.transpose(b.reshape(source, permute(after, inversePermutation(wider))), wider);
}

/// split(transpose(x)) -> a transpose of each part of x, if the user of each will take that in.
Values splitBeforeTranspose(Builder &b, SplitOp op) {
  const Value input = op.getInput();
  const std::optional<Shape> order = orderOf(input);
  if (!order || !input.hasOneUse() || !llvm::all_of(op.getParts(), [&](Value part) {
        return part.hasOneUse() && (isa<TransposeOp>(*part.user_begin()) ||
                                    (isa<MatmulOp>(*part.user_begin()) && swapsLastAxes(input)));
      }))
    return decline("its parts do not all go on to transposes or products");
  Values parts =
      b.makeSeveral<SplitOp>(op->getNumResults(), input.getDefiningOp()->getOperand(0),
                             op.getSizes(), (*order)[resolveAxis(op.getAxis(), rankOf(input))]);
  for (Value &part : parts)
    part = b.transpose(part, *order);
  return parts;
}

} // namespace

void addTransposeRules(Rules &rules) {
  rules.add<fuseTranspose>();
  rules.add<transposeUnmerged>();
  rules.add<addBatchBeforeTranspose>();
  rules.add<transposeWholeRows>();
  rules.add<reverseProduct>();
  rules.addFor<sinkTranspose, UnaryOp, BinaryOp, CastOp>();
  rules.add<transposeWeightsInstead>();
}

void addHeadTransposeRules(Rules &rules) {
  rules.add<cutBeforeTranspose>();
  rules.add<splitBeforeTranspose>();
}

} // namespace lathe::nn
