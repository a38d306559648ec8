#include "Quantize/Plan.h"

#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Build/FakeQuantization.h"
#include "Dialect/NN/Build/Lstm.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Dialect/NN/IR/SignalOps.h"
#include "Kernels/UnaryKind.h"
#include "Quantize/Graph.h"
#include "Quantize/IntegerOps.h"
#include "Quantize/Prepare.h"
#include "Transforms/Layout/MinCut.h"

namespace lathe::quant {
namespace {

using namespace nn;

bool onlyCarries(Operation *op) {
  return isa<WhileOp, IfOp, YieldOp, ReadVariableOp, AssignVariableOp>(op);
}

/// Whether it turns floats into positions or choices, so that a small error can become a large one.
bool decides(Operation *op) {
  if (op->getNumResults() == 0 || llvm::none_of(op->getOperands(), isFloat32))
    return false;
  const Value y = op->getResult(0);
  return matchUnary(y, Unary::Floor) || matchUnary(y, Unary::Ceil) || matchUnary(y, Unary::Round) ||
         matchBinary(y, Binary::FloorDiv) || matchBinary(y, Binary::FloorMod) ||
         (isa<CastOp>(op) && isInteger(dtypeOf(y))) || op->walk([](NonMaxSuppressionOp) {
                                                           return mlir::WalkResult::interrupt();
                                                         }).wasInterrupted();
}

/// Whether it is a logarithm or an inverse root, and its operand comes close to the pole.
bool magnifies(Operation *op, const Ranges &ranges) {
  auto unary = dyn_cast<UnaryOp>(op);
  return unary && llvm::is_contained({Unary::Log, Unary::Rsqrt}, unary.getKind()) &&
         ranges.nearsZero(op->getOperand(0));
}

/// Whether its integer kernel is a last resort.
bool losesMuch(Operation *op, const Ranges &ranges, const TargetRules &target) {
  auto softmax = dyn_cast<SoftmaxOp>(op);
  const std::optional<Quantization> wanted =
      softmax && softmax.getLog() ? ranges.of(softmax, DType::I8) : std::nullopt;
  const std::optional<Quantization> fixed =
      wanted ? fixedResultOf(op, DType::I8, target) : std::nullopt;
  return (fixed && rangeOf(*wanted).low < rangeOf(*fixed).low) ||
         (op->getNumResults() == 1 && matchBinary(op->getResult(0), Binary::Div));
}

/// Whether it makes an infinite mask, which the floats that follow take as it is.
bool fillsMask(Operation *op, const Ranges &ranges) {
  return isa<SelectOp>(op) &&
         llvm::all_of(op->getOperands().drop_front(), [](Value x) { return isConstant(x); }) &&
         ranges.overflows(op->getResult(0));
}

} // namespace

Plan::Plan(ModuleOp prepared, const Recipe &recipe, const TargetRules &target, const Ranges &ranges,
           const Ties &ties)
    : recipe(recipe), target(target) {
  SmallVector<Operation *> ops;
  prepared.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) {
    if (!isConstant(op) && touchesFloats(op) && askedOf(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    widths[op] = onlyCarries(op) ? askedOf(op) : formFor(op, askedOf(op));
  for (Operation *op : ops)
    if (mindsDelegate() && widths[op] == DType::I8 && !onlyCarries(op) &&
        (leavesDelegate(op, target) || fillsMask(op, ranges))) {
      widths[op].reset();
      costly.insert(op);
    }
  if (!recipe.integerOnly)
    findFloats(ops, ranges);
  // Trained ranges say where the roundings belong.
  if (mindsDelegate() && !hasTrainedRanges(prepared))
    saveConversions(prepared, ops, ties);
  for (Operation *op : llvm::reverse(ops))
    if (const Storage width = widths[op];
        floats.contains(op) || (width && onlyMovesElements(op) && !isLookup(op)))
      widths[op] = floats.contains(op) ? std::nullopt : widthForMoving(op, width);
}

/// Rounding pays where a layer follows. So the light ops that lead up to a decision or a pole stay
/// float, as do those that go on from floats alone.
void Plan::findFloats(ArrayRef<Operation *> ops, const Ranges &ranges) {
  auto isLight = [](Operation *op) {
    return !Layer(op) && !isLookup(op) && !isLstm(op) && !trainedGridOf(op) && !onlyCarries(op);
  };
  for (Operation *op : llvm::reverse(ops))
    if (isLight(op) &&
        (decides(op) || magnifies(op, ranges) || llvm::any_of(op->getResults(), [&](Value result) {
           return isFloat32(result) && llvm::any_of(result.getUsers(), [&](Operation *user) {
                    return floats.contains(user);
                  });
         })))
      floats.insert(op);
  for (Operation *op : ops) {
    const auto operands = llvm::filter_to_vector(
        op->getOperands(), [](Value x) { return isFloat32(x) && !isConstant(x); });
    const bool followsFloats = !operands.empty() && llvm::all_of(operands, [&](Value x) {
      return floats.contains(x.getDefiningOp());
    });
    if (!widths.lookup(op) || (isLight(op) && (followsFloats || losesMuch(op, ranges, target))))
      floats.insert(op);
  }
}

/// Each tensor that passes between floats and int8 costs a pass over its elements. A dense layer
/// can stay between floats, and round each row of its input as it runs, which is also more
/// accurate. The cheapest choice makes a transformer dynamic throughout, and leaves a CNN as it is.
void Plan::saveConversions(ModuleOp prepared, ArrayRef<Operation *> ops, const Ties &ties) {
  constexpr int64_t kForbidden = int64_t{1} << 48;
  // Before the first layer and after the last, a conversion is due anyway.
  constexpr int64_t kBetweenLayers = 64;
  auto sizeOf = [](Value x) {
    int64_t count = 1;
    for (const int64_t size : specOf(x).shape.value_or(Shape()))
      count = std::min(count * std::clamp<int64_t>(size, 1, 1 << 24), int64_t{1} << 28);
    return count;
  };
  llvm::MapVector<Operation *, size_t> items;
  prepared.walk([&](Operation *op) {
    if (!isConstant(op) && touchesFloats(op) && !onlyCarries(op) &&
        !isa<ShapeOp, mlir::func::ReturnOp>(op))
      items.insert({op, items.size()});
  });
  const llvm::DenseSet<Operation *> beforeLayers = opsBeforeLayers(prepared);
  llvm::DenseSet<Operation *> afterLayers;
  CheapestChoice floatsOrNot(items.size());
  for (const auto &[op, item] : items) {
    if (floats.contains(op) || !widthOf(op) ||
        (widthOf(op) == DType::I8 && ties.joinsLookupAndLayer(op)))
      floatsOrNot.addCost(kForbidden, item, false);
    else if (widthOf(op) != DType::I8 || (weightedLayer(op) && !isDense(op)))
      floatsOrNot.addCost(kForbidden, item, true);
    else if (isDense(op))
      floatsOrNot.addCost(kBetweenLayers / 2 * sizeOf(op->getOperand(0)), item, true);
    if (weightedLayer(op) || isLookup(op) || llvm::any_of(op->getOperands(), [&](Value x) {
          return afterLayers.contains(x.getDefiningOp());
        }))
      afterLayers.insert(op);
    for (const Value result : llvm::make_filter_range(op->getResults(), isFloat32)) {
      SmallVector<size_t> ends{item};
      bool isInner = false;
      for (Operation *user : result.getUsers())
        if (items.contains(user)) {
          ends.push_back(items.lookup(user));
          isInner |= afterLayers.contains(op) && beforeLayers.contains(user);
        }
      for (const bool side : {false, true})
        floatsOrNot.addCost(sizeOf(result) * (isInner ? kBetweenLayers : 1), ends, side);
    }
  }
  const std::vector<bool> isFloat = floatsOrNot.solve();
  for (Operation *op : ops)
    if (items.contains(op) && isFloat[items.lookup(op)] && widthOf(op) == DType::I8) {
      if (isDense(op) || isLookup(op))
        hybrids.insert(op);
      floats.insert(op);
    }
}

/// An op that only moves elements rounds floats just if all that follow it want integers.
Storage Plan::widthForMoving(Operation *op, Storage width) const {
  Storage wanted;
  bool allWant = !op->use_empty() && isFloat32(op->getResult(0));
  for (Operation *user : op->getUsers()) {
    wanted = std::max(wanted, widthOf(user));
    allWant = allWant && (widthOf(user) || isa<ShapeOp>(user));
  }
  const bool takesIntegers = recipe.integerOnly || recipe.hasIntegerPorts();
  if (!allWant && !takesIntegers)
    return std::nullopt;
  const Storage form = formFor(op, wanted);
  return form ? form : width;
}

Mode Plan::modeOf(Operation *op) const {
  return hybrids.contains(op) ? Mode::Dynamic : recipe.modeOf(layerOf(op));
}

Storage Plan::askedOf(Operation *op) const { return storageOf(modeOf(op)); }

Storage Plan::formFor(Operation *op, Storage wanted) const {
  if (!wanted || hasIntegerForm(op, *wanted, target))
    return wanted;
  return recipe.integerOnly && wanted == DType::I16 ? formFor(op, DType::I8) : std::nullopt;
}

} // namespace lathe::quant
