#include "Transforms/Layout/AxisChange.h"

#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/QuantizedOps.h"

namespace lathe::nn {
namespace {

/// The axes that an op names, of the side that has all of them.
struct NamedAxes {
  Shape axes;
  enum class Fate : uint8_t { Kept, Dropped, Added } fate = Fate::Kept;
};

/// Nothing for an op that cannot work in another order of axes.
std::optional<NamedAxes> namedAxesOf(Operation *op) {
  using enum NamedAxes::Fate;
  const int64_t rank = std::max(rankOf(op->getOperand(0)), rankOf(op->getResult(0)));
  auto given = [&](NamedAxes::Fate fate) -> std::optional<NamedAxes> {
    const std::optional<Shape> axes = constantInts(op->getOperand(1));
    return axes ? std::optional(NamedAxes{resolveAxes(*axes, rank), fate}) : std::nullopt;
  };
  auto attribute = [&](NamedAxes::Fate fate) {
    return NamedAxes{{resolveAxis(op->getAttrOfType<mlir::IntegerAttr>("axis").getInt(), rank)},
                     fate};
  };
  auto hasOneScale = [](Value x) {
    return !isQuantized(x) || quantizationOf(x.getType()).grid.empty();
  };
  if (axisMapOf(op) == AxisMap::Elementwise || axisMapOf(op) == AxisMap::AxisByAxis)
    return NamedAxes();
  using Result = std::optional<NamedAxes>;
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case<BroadcastToOp, UpdateSliceOp, SoftmaxOp>([](auto) { return NamedAxes(); })
      .Case<QuantizeOp, DequantizeOp>([&](auto own) {
        return hasOneScale(own.getInput()) && hasOneScale(own.getResult()) ? Result(NamedAxes())
                                                                           : std::nullopt;
      })
      .Case<ReverseOp, CumulativeSumOp, NormalizeOp>([&](auto) { return given(Kept); })
      .Case([&](ReduceOp reduce) { return given(reduce.getKeepDims() ? Kept : Dropped); })
      .Case([&](ArgReduceOp) { return given(Dropped); })
      .Case([&](ExpandDimsOp) { return given(Added); })
      .Case<ConcatOp, SplitOp>([&](auto) { return attribute(Kept); })
      .Case([&](StackOp) { return attribute(Added); })
      .Case([&](UnstackOp) { return attribute(Dropped); })
      .Case([&](SqueezeOp squeeze) {
        return NamedAxes{resolveAxes(squeeze.getAxes(), rank), Dropped};
      })
      .Case([&](GatherOp gather) -> Result {
        if (gather.getBatchRank() != 0 || rankOf(gather.getIndices()) > 1)
          return std::nullopt;
        return attribute(rankOf(gather.getIndices()) == 0 ? Dropped : Kept);
      })
      .Default([](Operation *) { return std::nullopt; });
}

Shape withoutAxes(Dims order, Dims dropped) {
  Shape rest;
  for (const int64_t axis : order)
    if (!llvm::is_contained(dropped, axis))
      rest.push_back(axis - llvm::count_if(dropped, [&](int64_t gone) { return gone < axis; }));
  return rest;
}

/// `moving` in the places of all axes but those of `staying`, which keep theirs.
Shape around(Dims moving, Dims staying) {
  Shape order(moving);
  for (const int64_t axis : staying)
    order.insert(order.begin() + axis, axis);
  return order;
}

/// The order for one side of a reshape, if that for the other keeps together the axes that are
/// merged or cut.
std::optional<Shape> acrossReshape(Shape from, Shape to, Dims order) {
  if (!from.empty() && !to.empty() && from[0] == kDynamic && to[0] == kDynamic)
    from[0] = to[0] = 2;
  if (!isStatic(from) || !isStatic(to) || elementCount(from) == 0 ||
      elementCount(from) != elementCount(to))
    return std::nullopt;
  auto longAxes = [](Dims shape, Dims axes) {
    return llvm::filter_to_vector<6>(axes, [&](int64_t axis) { return shape[axis] != 1; });
  };
  const Shape own = longAxes(from, iota(0, std::ssize(from)));
  const Shape other = longAxes(to, iota(0, std::ssize(to)));
  // By its first axis, each group of `from` and that of `to` with the same elements.
  std::map<int64_t, std::pair<Shape, Shape>> groups;
  for (size_t i = 0, j = 0; i < own.size();) {
    auto &[left, right] = groups[own[i]];
    for (int64_t have = 1, want = 1; left.empty() || have != want;) {
      if (have <= want)
        have *= from[left.emplace_back(own[i++])];
      else
        want *= to[right.emplace_back(other[j++])];
    }
  }
  Shape moving;
  const Shape asked = longAxes(from, order);
  for (Dims rest = asked; !rest.empty();) {
    const auto group = groups.find(rest.front());
    if (group == groups.end() ||
        rest.take_front(group->second.first.size()) != Dims(group->second.first))
      return std::nullopt;
    rest = rest.drop_front(group->second.first.size());
    moving.append(group->second.second);
  }
  return around(moving, llvm::filter_to_vector<6>(iota(0, std::ssize(to)),
                                                  [&](int64_t axis) { return to[axis] == 1; }));
}

bool hasRanks(Operation *op) {
  auto isRanked = [](Type type) {
    return isa<mlir::RankedTensorType>(type) && findDType(type) && isNumeric(dtypeOf(type));
  };
  return isa<Computation>(op) && !isConstant(op) && op->getNumOperands() > 0 &&
         op->getNumResults() > 0 && llvm::all_of(op->getOperandTypes(), isRanked) &&
         llvm::all_of(op->getResultTypes(), isRanked);
}

SmallVector<unsigned, 3> transposedOperandsOf(Operation *op) {
  if (axisMapOf(op) == AxisMap::Elementwise)
    return llvm::to_vector<3>(llvm::seq(op->getNumOperands()));
  return dataOperandsOf(op);
}

std::optional<AxisChange> changeFor(Operation *op, Dims order, bool isOfResult) {
  using Fate = NamedAxes::Fate;
  const Shape input = shapeOf(op->getOperand(0));
  const Shape output = shapeOf(op->getResult(0));
  std::optional<Shape> other = Shape(order);
  if (isa<ReshapeOp>(op)) {
    other = isOfResult ? acrossReshape(output, input, order) : acrossReshape(input, output, order);
  } else if (isa<ShapeOp>(op)) {
    other = isOfResult ? std::nullopt : std::optional(Shape());
  } else {
    const std::optional<NamedAxes> named = namedAxesOf(op);
    if (!named || (isa<SoftmaxOp>(op) && order.back() + 1 != order.size()) ||
        (named->fate == Fate::Kept && order.size() != output.size()))
      return std::nullopt;
    if (named->fate != Fate::Kept && isOfResult == (named->fate == Fate::Added)) {
      other = withoutAxes(order, named->axes);
    } else if (named->fate != Fate::Kept) {
      const Shape others = llvm::filter_to_vector<6>(
          iota(0, std::ssize(order) + std::ssize(named->axes)),
          [&](int64_t axis) { return !llvm::is_contained(named->axes, axis); });
      other = around(permute(others, order), named->axes);
    }
  }
  if (!other)
    return std::nullopt;
  AxisChange change;
  change.results.assign(op->getNumResults(), isOfResult ? Shape(order) : *other);
  change.operands.resize(op->getNumOperands());
  for (const unsigned i : transposedOperandsOf(op))
    if (rankOf(op->getOperand(i)) > 0)
      change.operands[i] = isOfResult ? *other : Shape(order);
  return change;
}

} // namespace

std::optional<AxisChange> changeForOperand(mlir::OpOperand &operand, Dims order) {
  Operation *op = operand.getOwner();
  if (!hasRanks(op) || !llvm::is_contained(transposedOperandsOf(op), operand.getOperandNumber()))
    return std::nullopt;
  return changeFor(op, order, false);
}

std::optional<AxisChange> changeForResult(mlir::OpResult result, Dims order) {
  return hasRanks(result.getOwner()) ? changeFor(result.getOwner(), order, true) : std::nullopt;
}

Values applyChange(Builder &b, Operation *op, const AxisChange &change, Values operands) {
  if (isa<ShapeOp>(op))
    return b.gather(b.shape(operands[0]), b.ints(inversePermutation(change.operands[0])));
  if (isa<ReshapeOp>(op))
    return b.reshape(operands[0], permute(shapeOf(op->getResult(0)), change.results[0]));
  const NamedAxes named = namedAxesOf(op).value_or(NamedAxes());
  const Shape order =
      named.fate == NamedAxes::Fate::Dropped ? change.operands[0] : change.results[0];
  Shape axes = permute(inversePermutation(order), named.axes);
  llvm::sort(axes);
  if (axisMapOf(op) == AxisMap::AxisByAxis || isa<BroadcastToOp, UpdateSliceOp>(op)) {
    // Their other operands have an entry for each axis.
    for (auto [operand, own] : llvm::zip(operands, change.operands))
      if (own.empty() && rankOf(operand) > 0)
        operand = b.gather(operand, b.ints(order));
  } else if (isa<SqueezeOp>(op)) {
    return b.squeeze(operands[0], axes);
  } else if (op->hasAttr("axis")) {
    return b.remake(op, operands, b.ops.getNamedAttr("axis", b.ops.getI64IntegerAttr(axes[0])));
  } else if (!axes.empty()) {
    operands[1] = rankOf(operands[1]) == 0 ? b.index(axes[0]) : b.ints(axes);
  }
  return b.remake(op, operands);
}

} // namespace lathe::nn
