// Transposes are seen as wiring: a tensor is made in one order of axes, and each op that reads it
// wants some order. Every further order costs a transpose. A worklist spreads a change of order as
// far as the ops can follow, and a minimum cut then says which of them should.
#include "Dialect/NN/Build/Idioms.h"
#include "Dialect/NN/IR/Module.h"
#include "Dialect/NN/IR/Ops.h"
#include "Dialect/NN/IR/Quantization.h"
#include "Transforms/Layout/AxisChange.h"
#include "Transforms/Layout/Layout.h"
#include "Transforms/Layout/MinCut.h"

namespace lathe::nn {
namespace {

std::optional<Shape> orderOf(Operation *op) {
  auto transpose = dyn_cast_or_null<TransposeOp>(op);
  return transpose && !isConstant(op) && hasRank(transpose.getInput())
             ? constantInts(transpose.getOrder())
             : std::nullopt;
}

/// A tensor that is no transpose, and an order of its axes.
using Wire = std::pair<Value, Shape>;

Wire wireOf(Value value) {
  Shape order = iota(0, rankOf(value));
  while (const std::optional<Shape> inner = orderOf(value.getDefiningOp())) {
    order = permute(*inner, order);
    value = value.getDefiningOp()->getOperand(0);
  }
  return {value, order};
}

using Readers = SmallVector<std::pair<mlir::OpOperand *, Shape>>;

/// The operands that a tensor reaches through transposes alone, each with the order that it gets.
Readers readersOf(Value tensor) {
  Readers readers;
  SmallVector<Wire> pending{{tensor, iota(0, rankOf(tensor))}};
  while (!pending.empty()) {
    const auto [value, order] = pending.pop_back_val();
    for (mlir::OpOperand &use : value.getUses()) {
      if (const std::optional<Shape> next = orderOf(use.getOwner()))
        pending.emplace_back(use.getOwner()->getResult(0), permute(order, *next));
      else
        readers.emplace_back(&use, order);
    }
  }
  return readers;
}

/// A product of computed tensors swaps an operand's last two axes for nothing.
bool takesAsItIs(Operation *reader, Shape wanted, Dims given) {
  if (!isa<MatmulOp>(reader) || wanted.size() < 2 ||
      llvm::any_of(reader->getOperands(), [](Value x) { return isConstant(x); }))
    return false;
  const bool isSame = wanted == given;
  std::swap(wanted.end()[-1], wanted.end()[-2]);
  return isSame || wanted == given;
}

/// Also of a quantized tensor, for which there is no such op: costs see to it that those cancel.
Value transposed(Builder &b, Value x, Dims order) {
  if (!isQuantized(x))
    return b.transpose(x, order);
  return TransposeOp::create(b.ops, b.location, withShape(x.getType(), permute(shapeOf(x), order)),
                             x, b.ints(order));
}

/// Of a transpose that really moves elements. One that only moves axes of size 1 costs 1.
int64_t costOf(Value tensor) {
  constexpr double kPerOp = 256;
  constexpr double kUsualSize = 16;
  constexpr double kMost = 1e13;
  // Few targets are as good at transposing other dtypes, and quantized ones need another op.
  double elements = dtypeOf(tensor) == DType::F32 ? 1 : 2;
  for (const int64_t size : shapeOf(tensor))
    elements *= size == kDynamic ? kUsualSize : static_cast<double>(size);
  return static_cast<int64_t>(isQuantized(tensor) ? kMost : std::min(kPerOp + 4 * elements, kMost));
}

Shape longAxes(Dims shape, Dims order) {
  return llvm::filter_to_vector<6>(order, [&](int64_t axis) { return shape[axis] != 1; });
}

/// Who makes or reads a tensor in some order: ops if they change, or if they stay.
struct Demand {
  int64_t cost = 0;
  bool isCertain = false;
  SmallVector<size_t> ifChanged, ifKept;
};

class Move {
public:
  /// Tries to have `tensor` in `order` everywhere.
  Move(Value tensor, const Shape &order) : block(tensor.getParentBlock()) {
    targets.insert({tensor, order});
    for (size_t i = 0; i < targets.size(); ++i) {
      const auto [next, target] = targets.begin()[i];
      if (auto result = dyn_cast<mlir::OpResult>(next);
          result && !llvm::is_sorted(target) && isOpen(result.getOwner()))
        enter(result.getOwner(), changeForResult(result, target));
      for (const auto &[reader, own] : readersOf(next))
        if (own != target && isOpen(reader->getOwner()))
          enter(reader->getOwner(),
                changeForOperand(*reader, permute(inversePermutation(own), target)));
    }
  }

  /// Changes the ops that gain from it, if there are any.
  bool apply() {
    const std::vector<Demand> all = demands();
    CheapestChoice choice(changes.size());
    for (const Demand &demand : all) {
      choice.addCost(demand.cost, demand.ifChanged, true);
      choice.addCost(demand.cost, demand.ifKept, false);
    }
    const std::vector<bool> isChosen = choice.solve();
    // The cut counts an order twice if some want it when changed, and others when kept.
    int64_t gain = 0;
    for (const Demand &demand : all) {
      const bool remains = llvm::any_of(demand.ifChanged, [&](size_t i) { return isChosen[i]; }) ||
                           llvm::any_of(demand.ifKept, [&](size_t i) { return !isChosen[i]; });
      gain += demand.cost * (int64_t{!demand.ifKept.empty()} - int64_t{remains});
    }
    for (auto [i, entry] : llvm::enumerate(changes))
      if (gain > 0 && isChosen[i])
        change(entry.first, entry.second);
    return gain > 0;
  }

  llvm::MapVector<Value, Shape> targets;

private:
  [[nodiscard]] bool isOpen(Operation *op) const {
    return op->getBlock() == block && !changes.contains(op);
  }

  void enter(Operation *op, const std::optional<AxisChange> &change) {
    if (!change)
      return;
    changes.insert({op, *change});
    for (auto [operand, order] : llvm::zip(op->getOperands(), change->operands)) {
      if (llvm::is_sorted(order) || isConstant(operand) || rankOf(operand) != order.size())
        continue;
      const auto [tensor, own] = wireOf(operand);
      targets.insert({tensor, permute(own, order)});
    }
    for (auto [result, order] : llvm::zip(op->getResults(), change->results))
      if (!llvm::is_sorted(order))
        targets.insert({result, order});
  }

  void addDemands(Value tensor, std::vector<Demand> &all) const {
    const Shape shape = shapeOf(tensor);
    std::map<std::pair<bool, Shape>, Demand> byOrder;
    auto add = [&](Operation *op, const Shape &kept,
                   function_ref<Shape(const AxisChange &)> orderIn) {
      const auto *entry = changes.find(op);
      const Shape order = entry == changes.end() ? Shape() : orderIn(entry->second);
      const Shape changed = order.size() == kept.size() ? permute(kept, order) : kept;
      for (const bool moves : {false, true}) {
        Demand &before = byOrder[{moves, moves ? longAxes(shape, kept) : kept}];
        Demand &after = byOrder[{moves, moves ? longAxes(shape, changed) : changed}];
        before.cost = after.cost = moves || isQuantized(tensor) ? costOf(tensor) : 1;
        before.isCertain |= &before == &after;
        before.ifKept.push_back(entry - changes.begin());
        after.ifChanged.push_back(entry - changes.begin());
      }
    };
    add(tensor.getDefiningOp(), iota(0, rankOf(tensor)), [&](const AxisChange &change) {
      return change.results[cast<mlir::OpResult>(tensor).getResultNumber()];
    });
    const Shape own = iota(0, rankOf(tensor));
    for (const auto &[reader, order] : readersOf(tensor)) {
      const bool takesOwn = takesAsItIs(reader->getOwner(), order, own);
      if (!takesOwn || !takesAsItIs(reader->getOwner(), order, targets.lookup(tensor)))
        add(reader->getOwner(), takesOwn ? own : order,
            [&](const AxisChange &change) { return change.operands[reader->getOperandNumber()]; });
    }
    for (const auto &[order, demand] : byOrder)
      if (!demand.isCertain)
        all.push_back(demand);
  }

  [[nodiscard]] std::vector<Demand> demands() const {
    std::vector<Demand> all;
    for (const auto &[tensor, order] : targets)
      addDemands(tensor, all);
    // An operand of lower rank takes no part, and is transposed for each op that needs that.
    for (auto [i, entry] : llvm::enumerate(changes)) {
      for (auto [operand, order] : llvm::zip(entry.first->getOperands(), entry.second.operands)) {
        if (isConstant(operand) || order.size() <= rankOf(operand))
          continue;
        const Shape padded =
            concatDims({Shape(order.size() - rankOf(operand), 1), shapeOf(operand)});
        all.push_back({llvm::is_sorted(longAxes(padded, order)) ? 1 : costOf(operand), false, {i}});
      }
    }
    return all;
  }

  static void change(Operation *op, const AxisChange &change) {
    mlir::OpBuilder ops(op);
    Builder b(ops, op->getLoc());
    Values operands(op->getOperands());
    for (auto [operand, order] : llvm::zip(operands, change.operands))
      if (!order.empty())
        operand = transposed(b, withRank(b, operand, std::ssize(order)), order);
    Values results = applyChange(b, op, change, operands);
    for (auto [result, old, order] : llvm::zip(results, op->getResults(), change.results)) {
      // Sizes that only the source knew would be lost.
      if (!order.empty() && isa_and_nonnull<Computation>(result.getDefiningOp()))
        result.setType(withShape(result.getType(), permute(shapeOf(old), order)));
      old.replaceAllUsesWith(order.empty() ? result
                                           : transposed(b, result, inversePermutation(order)));
    }
    op->erase();
  }

  mlir::Block *block;
  llvm::MapVector<Operation *, AxisChange> changes;
};

/// Leaves one transpose of each chain, or none.
void collapseTransposes(ModuleOp module) {
  module.walk([](TransposeOp op) {
    if (!orderOf(op) || op->use_empty() ||
        (!orderOf(op.getInput().getDefiningOp()) && !isQuantized(op)))
      return;
    const auto [tensor, order] = wireOf(op);
    mlir::OpBuilder ops(op);
    Builder b(ops, op.getLoc());
    op.replaceAllUsesWith(llvm::is_sorted(order) ? tensor : transposed(b, tensor, order));
  });
  eraseDeadOps(module);
}

/// Tries to take each transpose away, toward its tensor's maker and then toward its readers.
bool improve(ModuleOp module) {
  SmallVector<TransposeOp> transposes;
  module.walk([&](TransposeOp op) {
    if (orderOf(op))
      transposes.push_back(op);
  });
  bool hasChanged = false;
  // A new op at an erased one's address only waits for the next round.
  std::set<std::pair<void *, Shape>> failed;
  for (TransposeOp op : transposes) {
    for (const bool isTowardMaker : {true, false}) {
      auto [tensor, order] = wireOf(op);
      if (llvm::is_sorted(order) || op->use_empty())
        break;
      order = isTowardMaker ? order : iota(0, std::ssize(order));
      if (failed.contains({tensor.getAsOpaquePointer(), order}))
        continue;
      Move move(tensor, order);
      if (move.apply()) {
        hasChanged = true;
        continue;
      }
      for (const auto &[reached, target] : move.targets)
        failed.emplace(reached.getAsOpaquePointer(), target);
    }
  }
  return hasChanged;
}

} // namespace

void propagateLayout(ModuleOp module) {
  constexpr int kMostRounds = 8;
  for (int round = 0; round < kMostRounds && improve(module); ++round)
    collapseTransposes(module);
}

} // namespace lathe::nn
