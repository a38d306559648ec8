#include "Dialect/NN/Analysis/Match.h"
#include "Dialect/NN/Analysis/Sizes.h"
#include "Dialect/NN/IR/Module.h"
#include "Transforms/Carried.h"
#include "Transforms/ControlFlow.h"
#include "Transforms/Passes.h"

namespace lathe::nn {
namespace {

/// Leaves a loop value unused if it never changes, or if an earlier one counts alike.
void mergeLoopValues(WhileOp loop) {
  mlir::Region &body = loop.getBody();
  for (unsigned i = 0; i < loop.getNumResults(); ++i) {
    auto replace = [&](Value inCondition, Value inBody, Value after) {
      loop.getCondition().getArgument(i).replaceAllUsesWith(inCondition);
      body.getArgument(i).replaceAllUsesWith(inBody);
      loop.getResult(i).replaceAllUsesWith(after);
    };
    const Value initial = loop.getOperand(i);
    if (yielded(body, i) == body.getArgument(i) || yielded(body, i) == initial) {
      replace(initial, initial, initial);
      continue;
    }
    for (unsigned j = 0; j < i; ++j) {
      if (loop.getOperand(j) != initial ||
          loop.getResult(j).getType() != loop.getResult(i).getType())
        continue;
      if (yielded(body, j) == yielded(body, i) ||
          (stepOf(loop, j) && stepOf(loop, j) == stepOf(loop, i))) {
        replace(loop.getCondition().getArgument(j), body.getArgument(j), loop.getResult(j));
        break;
      }
    }
  }
}

/// The loop values that neither a result, the condition nor an effect depends on.
llvm::BitVector deadLoopValues(WhileOp loop) {
  mlir::Block &body = loop.getBody().front();
  llvm::SetVector<Value> live;
  auto keep = [&](Operation *op) {
    op->walk([&](Operation *inner) { live.insert_range(inner->getOperands()); });
  };
  for (Operation &op : body.without_terminator())
    if (!mlir::wouldOpBeTriviallyDead(&op))
      keep(&op);
  for (unsigned i = 0; i < loop.getNumResults(); ++i)
    if (!loop.getResult(i).use_empty() || !loop.getCondition().getArgument(i).use_empty())
      live.insert(body.getArgument(i));
  llvm::BitVector dead(loop.getNumResults(), true);
  for (size_t i = 0; i < live.size(); ++i) {
    if (Value(live[i]).getParentBlock() != &body)
      continue;
    if (auto argument = dyn_cast<mlir::BlockArgument>(live[i])) {
      dead.reset(argument.getArgNumber());
      live.insert(body.back().getOperand(argument.getArgNumber()));
    } else {
      keep(live[i].getDefiningOp());
    }
  }
  return dead;
}

/// Whether `op` cannot fail, so that it may run though the loop makes no iteration.
bool isSafeToRunEarly(Operation *op) {
  if (isConstant(op) || isa<ShapeOp, UnaryOp, CastOp>(op))
    return true;
  if (isa<TransposeOp, ExpandDimsOp, ReduceOp>(op))
    return isConstant(op->getOperand(1)) && hasRank(op->getOperand(0));
  if (auto binary = dyn_cast<BinaryOp>(op);
      binary && mayFailOnIntegers(binary.getKind()) && !isRealFloat(binary))
    return false;
  return isa<BinaryOp, SelectOp, MatmulOp, StackOp, ConcatOp>(op) &&
         llvm::all_of(op->getOperands(), [](Value operand) { return specOf(operand).isStatic(); });
}

void hoistInvariants(WhileOp loop) {
  for (mlir::Region &region : loop->getRegions())
    for (Operation &op : llvm::make_early_inc_range(region.front()))
      if (llvm::all_of(op.getOperands(), [&](Value operand) { return isOutside(operand, loop); }) &&
          isSafeToRunEarly(&op))
        op.moveBefore(loop);
}

/// Turns work on the row that each iteration takes from a sequence into work on the whole sequence.
class SequenceHoister {
public:
  explicit SequenceHoister(WhileOp loop) : loop(loop) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(loop.getBody().front())) {
      mlir::OpBuilder ops(&op);
      Builder b(ops, op.getLoc());
      if (const Value replacement = hoist(b, &op)) {
        op.getResult(0).replaceAllUsesWith(replacement);
        op.erase();
      }
    }
  }

private:
  Value hoist(Builder &b, Operation *op) {
    if (!isa<MatmulOp, BinaryOp>(op) || !isRealFloat(op->getResult(0)) ||
        !llvm::all_of(op->getOperands().drop_front(),
                      [&](Value operand) { return isOutside(operand, loop) && hasRank(operand); }))
      return {};
    if (auto matmul = dyn_cast<MatmulOp>(op))
      return !matmul.getTransposeInput() && rankOf(matmul.getWeights()) == 2
                 ? onWholeSequence(b, op, rowOf(matmul.getInput()))
                 : Value();
    auto binary = cast<BinaryOp>(op);
    if (!broadcastsInto(binary.getRhs(), binary.getLhs()))
      return {};
    if (GatherOp row = rowOf(binary.getLhs()); row && row->hasOneUse())
      return onWholeSequence(b, op, row);
    // (row + x) + bias -> (row + bias) + x
    BinaryOp sum = matchBinary(binary.getLhs(), Binary::Add);
    if (!sum || !sum->hasOneUse() || !matchBinary(binary, Binary::Add))
      return {};
    for (const unsigned side : {0, 1})
      if (GatherOp row = rowOf(sum.getOperand(side));
          row && row->hasOneUse() && broadcastsInto(binary.getRhs(), row))
        return b.add(onWholeSequence(b, op, row), sum.getOperand(1 - side));
    return {};
  }

  Value onWholeSequence(Builder &b, Operation *op, GatherOp row) {
    if (!row)
      return {};
    mlir::OpBuilder before(loop);
    Values operands(op->getOperands());
    operands[0] = row.getInput();
    return b.gather(Builder(before, b.location).remake(op, operands)[0], row.getIndices());
  }

  /// The op, if `value` is row i of a sequence whose rows the loop counts through.
  GatherOp rowOf(Value value) {
    auto row = value.getDefiningOp<GatherOp>();
    auto counter = row ? dyn_cast<mlir::BlockArgument>(row.getIndices()) : nullptr;
    if (!counter || counter.getParentRegion() != &loop.getBody() || row.getAxis() != 0 ||
        !isOutside(row.getInput(), loop) || !hasRank(row.getInput()))
      return nullptr;
    const unsigned position = counter.getArgNumber();
    if (stepOf(loop, position) != 1 || uniformValue(loop.getOperand(position)) != 0)
      return nullptr;
    SizeAnalysis sizes;
    for (Operation *user : loop.getCondition().getArgument(position).getUsers())
      if (auto test = dyn_cast<BinaryOp>(user);
          test && test.getKind() == Binary::Less &&
          sizes.elements(test.getRhs()) == Formulas{sizes.dim(row.getInput(), 0)})
        return row;
    return nullptr;
  }

  WhileOp loop;
};

/// Puts the region that a constant condition chooses in the place of the branch.
bool inlineIfDecided(IfOp branch) {
  const std::optional<double> known = uniformValue(branch.getCondition());
  if (!known)
    return false;
  mlir::Block &taken = branch->getRegion(*known != 0 ? 0 : 1).front();
  branch->replaceAllUsesWith(taken.back().getOperands());
  taken.back().erase();
  branch->getBlock()->getOperations().splice(branch->getIterator(), taken.getOperations());
  branch.erase();
  return true;
}

/// Returns whether anything was dropped.
bool trim(Operation *op) {
  llvm::BitVector dead;
  if (auto loop = dyn_cast<WhileOp>(op)) {
    mergeLoopValues(loop);
    dead = deadLoopValues(loop);
  } else if (inlineIfDecided(cast<IfOp>(op))) {
    return true;
  } else {
    for (mlir::OpResult result : op->getResults()) {
      const Value first = yielded(op->getRegion(0), result.getResultNumber());
      if (first == yielded(op->getRegion(1), result.getResultNumber()))
        result.replaceAllUsesWith(first);
      dead.push_back(result.use_empty());
    }
  }
  if (dead.any())
    dropCarried(op, dead);
  return dead.any();
}

Values dropRepeatedTest(Builder &, BinaryOp op) {
  const bool isIdempotent = op.getKind() == Binary::And || op.getKind() == Binary::Or;
  return isIdempotent && op.getLhs() == op.getRhs() ? op.getLhs() : Values();
}

} // namespace

void optimizeLoops(ModuleOp module) {
  auto controlOps = [&] {
    SmallVector<Operation *> innermostFirst;
    module.walk([&](Operation *op) {
      if (isa<IfOp, WhileOp>(op))
        innermostFirst.push_back(op);
    });
    return innermostFirst;
  };
  if (controlOps().empty())
    return;
  Rules rules;
  addLayoutRules(rules);
  addAlgebraRules(rules);
  rules.add<dropRepeatedTest>();
  for (bool trimmed = true; trimmed;) {
    trimmed = false;
    for (Operation *op : controlOps())
      trimmed |= trim(op);
    rewrite(module, rules);
  }
  for (Operation *op : controlOps()) {
    if (auto loop = dyn_cast<WhileOp>(op)) {
      hoistInvariants(loop);
      SequenceHoister(loop).run();
    }
  }
  rewrite(module, rules);
}

} // namespace lathe::nn
